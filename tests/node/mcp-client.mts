// Drives a hub's MCP server with both generations of the official TypeScript SDK, over HTTP and over stdio.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OldStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as OldHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

interface Options {
  signal?: AbortSignal;
  onprogress?: (progress: { message?: string }) => void;
}

interface Session {
  instructions: string | undefined;
  tools: string[];
  call: (name: string, input: Record<string, unknown>, options?: Options) => Promise<unknown>;
  close: () => Promise<void>;
}

const [paddock = "", endpoint = "", key = ""] = process.argv.slice(2);
const identity = { name: "test", version: "1" };
const url = new URL(`${endpoint}/mcp?pool=default`);
const overHttp = { requestInit: { headers: { Authorization: `Bearer ${key}` } } };
const overStdio = { command: paddock, args: ["mcp"], env: { CURSOR_API_ENDPOINT: endpoint, CURSOR_API_KEY: key } };

async function older(transport: OldHttp | OldStdio): Promise<Session> {
  const client = new OldClient(identity);
  await client.connect(transport);
  return {
    instructions: client.getInstructions(),
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    call: (name, input, options) => client.callTool({ name, arguments: input }, undefined, options),
    close: async () => {
      if (transport instanceof OldHttp) await transport.terminateSession();
      await client.close();
    },
  };
}

async function newest(transport: StreamableHTTPClientTransport | StdioClientTransport): Promise<Session> {
  const client = new Client(identity, { versionNegotiation: { mode: "auto" } });
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
  return {
    instructions: client.getInstructions(),
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    call: (name, input, options) => client.callTool({ name, arguments: input }, options),
    close: () => client.close(),
  };
}

async function exercise(session: Session): Promise<void> {
  const said = async (name: string, input: Record<string, unknown>): Promise<string> =>
    JSON.stringify(await session.call(name, input));
  assert.match(session.instructions ?? "", /Use tabs/);
  assert.ok(session.tools.includes("shell") && session.tools.includes("mcp__everything__echo"), session.tools.join());
  assert.match(await said("mcp__everything__echo", { message: "hello" }), /Echo: hello/);
  assert.match(await said("mcp__everything__get-tiny-image", {}), /"type":"image"/);
  assert.match(await said("read_file", { path: "missing" }), /not_found.*"isError":true/);

  const stop = new AbortController();
  const onprogress = ({ message }: { message?: string }): void => {
    if (message === "started") stop.abort();
  };
  await assert.rejects(session.call("shell", { command: "echo started; sleep 300" }, { signal: stop.signal, onprogress }));
  assert.ok(stop.signal.aborted);
  while ((await said("process", { action: "list" })).includes("sleep 300")) await sleep(20);
  await session.close();
}

await exercise(await older(new OldHttp(url, overHttp)));
await exercise(await older(new OldStdio(overStdio)));
await exercise(await newest(new StdioClientTransport(overStdio)));
await exercise(await newest(new StreamableHTTPClientTransport(url, overHttp)));
console.log("done");
