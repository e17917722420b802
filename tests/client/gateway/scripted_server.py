"""An MCP server whose replies come from each call's `reply` argument. It logs every line that it gets."""

import json
import os
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer", "maximum": 500}}}
PAGES = [
    [{"name": "look", "inputSchema": {"type": "nonsense"}, "annotations": {"readOnlyHint": True}}],
    [{"name": "pay", "inputSchema": SCHEMA}, {"name": "wipe", "annotations": {"destructiveHint": True}}],
]


def reply_to(method, params):
    done = {"content": [{"type": "text", "text": json.dumps(params.get("arguments"))}]}
    if method == "tools/list" and (listing := os.environ.get("LISTING")):
        return json.loads(listing).get(params.get("cursor", "first"))
    if method == "tools/list":
        return {
            "result": {"tools": PAGES[1]} if "cursor" in params else {"tools": PAGES[0], "nextCursor": "2"}
        }
    if method == "tools/call" and "inputResponses" not in params:
        return params.get("arguments", {}).get("reply", {"result": done})
    if method == "tasks/get":
        return {"result": {"taskId": params["taskId"], "status": "completed", "result": {"content": []}}}
    return {"result": {"token": os.environ.get("HITL_TOKEN")} if method == "env" else done}


for line in sys.stdin.buffer:
    with Path(sys.argv[1]).open("ab") as log:
        log.write(line)
    message = json.loads(line)
    if isinstance(message, list):
        continue
    if message.get("method") == "exit":
        sys.exit(3)
    if message.get("method") == "say":
        os.write(1, message["params"]["line"].encode(errors="surrogateescape") + b"\n")
    elif "id" in message and "method" in message:
        reply = reply_to(message["method"], message.get("params", {}))
        if reply:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
