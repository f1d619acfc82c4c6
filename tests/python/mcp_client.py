"""Drives a hub's MCP server with the official Python SDK, in old and new revisions, over HTTP and over stdio."""

import os
import sys
from typing import Literal

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, ImageContent, TextContent

Mode = Literal["legacy", "auto"]


def text(result: CallToolResult) -> str:
    return "".join(
        block.text for block in result.content if isinstance(block, TextContent)
    )


async def exercise(client: Client, mode: Mode) -> None:
    assert (
        client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
    )
    assert "Use tabs" in (client.instructions or "")
    assert {"shell", "workspace"} <= {
        tool.name for tool in (await client.list_tools()).tools
    }

    await client.call_tool("shell", {"command": "export WORD=kept"})
    assert text(await client.call_tool("shell", {"command": "echo $WORD"})) == "kept\n"
    assert (await client.call_tool("read_file", {"path": "missing"})).is_error
    [image] = (await client.call_tool("read_file", {"path": "dot.png"})).content
    assert isinstance(image, ImageContent) and image.mime_type == "image/png"

    with anyio.CancelScope() as scope:

        async def on_progress(
            progress: float, total: float | None, message: str | None
        ) -> None:
            if message == "started":
                scope.cancel()

        await client.call_tool(
            "shell",
            {"command": "echo started; sleep 300"},
            progress_callback=on_progress,
        )
    assert scope.cancelled_caught
    while "sleep 300" in text(await client.call_tool("process", {"action": "list"})):
        await anyio.sleep(0.02)


async def main() -> None:
    modes: list[Mode] = ["legacy", "auto"]
    for mode in modes:
        program = StdioServerParameters(
            command=sys.argv[1], args=["mcp", "--pool", "default"], env=dict(os.environ)
        )
        async with Client(program, mode=mode) as client:
            await exercise(client, mode)
    for mode in modes:
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {os.environ['CURSOR_API_KEY']}"}
        ) as http:
            transport = streamable_http_client(
                f"{os.environ['CURSOR_API_ENDPOINT']}/mcp", http_client=http
            )
            async with Client(transport, mode=mode) as client:
                await exercise(client, mode)
    print("done")


anyio.run(main)
