"""Fixes a bug through a Paddock pool: runs the tests, edits a file, runs them again.

Set CURSOR_API_ENDPOINT and CURSOR_API_KEY as `paddock dev` prints them, then:

    python3 edit_and_test.py FILE OLD NEW 'TEST COMMAND'
"""

import json
import os
import sys
import urllib.error
import urllib.request
import uuid
from typing import Any


def post(path: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(
        os.environ["CURSOR_API_ENDPOINT"] + path,
        data=json.dumps(body).encode(),
        headers={"Authorization": "Bearer " + os.environ["CURSOR_API_KEY"]},
    )
    try:
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        sys.exit(f"the hub answered {refusal.code}: {refusal.read().decode()}")


def call(agent: str, tool: str, **arguments: Any) -> Any:
    # With an id, sending a call again waits for the first and never runs it twice.
    body = {"tool": tool, "input": arguments, "callId": str(uuid.uuid4())}
    while True:
        record = post(f"/v1/agents/{agent}/calls", body)
        if record["status"] == "completed":
            return record["result"]
        if record["status"] not in ("queued", "running"):
            sys.exit(f"{tool}: {record['status']}: {record.get('error')}")


def main(path: str, old: str, new: str, tests: str) -> int:
    created = post("/v1/agents", {"env": {"type": "pool", "name": "default"}})
    agent, run = created["agent"]["id"], created["run"]["id"]
    try:
        print("before:", call(agent, "shell", command=tests)["exitCode"])
        edits = [{"oldText": old, "newText": new}]
        print(call(agent, "edit_file", path=path, edits=edits)["diff"])
        after = call(agent, "shell", command=tests)
        print(after["stdout"] + after["stderr"])
        print("after:", after["exitCode"])
        return int(after["exitCode"])
    finally:
        post(f"/v1/agents/{agent}/runs/{run}/finish", {})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
