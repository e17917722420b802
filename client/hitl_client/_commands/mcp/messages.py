"""Reading and writing MCP's JSON-RPC messages, one to a line."""

import json
from typing import Any

from ...api import canonical
from ...connection import Json

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, REFUSED = -32700, -32600, -32602, -32000
# From protocol 2026-07-28 on, each request carries its version and capabilities under this prefix.
_PROTOCOL = "io.modelcontextprotocol/"
_ENVELOPE = {"jsonrpc", "id", "method", "params", "name", "arguments"}


def parse(line: bytes) -> Any:
    """Raise ValueError for a line that a server could read differently, and so find another call in."""
    try:
        message = json.loads(line.decode(), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    for each in each_in(message):
        # Some JSON libraries match keys in any case.
        names = [*part(each), *(part(each, "params") if is_call(each) else ())]
        if odd := [name for name in names if name not in _ENVELOPE and name.casefold() in _ENVELOPE]:
            raise ValueError(f"the key {odd[0]!r} must be in lower case")
    return message


def parse_leniently(line: bytes) -> Any:
    """For the server's lines, as a client may make sense of more than is strictly JSON. None if we cannot."""
    try:
        return json.loads(line.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def each_in(message: Any) -> list[Json]:
    """The messages of a batch, or the one message."""
    return [part(each) for each in (message if isinstance(message, list) else [message])]


def line_of(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def part(value: Any, *path: str) -> Json:
    """The object at this path, or an empty one. A peer's message can have any shape."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def is_call(message: Any) -> bool:
    return part(message).get("method") == "tools/call"


def key_of(message_id: Any) -> str:
    """The ids 1 and "1" differ. A server in JavaScript gives 1.0 back as 1."""
    return canonical(message_id)


def protocol_of(call: Json) -> Json:
    meta = part(call, "params", "_meta")
    return {name: value for name, value in meta.items() if name.startswith(_PROTOCOL)}


def error(message_id: Any, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": message_id, "error": {"code": code, "message": text}}


def refusal(call: Json, text: str) -> Json:
    """A reply that reaches the model. As an error result, it need not fit the tool's output schema."""
    if call["params"].get("task") is not None:
        # This caller expects a task or an error, and no result.
        return error(call["id"], REFUSED, text)
    result: Json = {"content": [{"type": "text", "text": text}], "isError": True}
    if f"{_PROTOCOL}protocolVersion" in protocol_of(call):
        result["resultType"] = "complete"
    return {"jsonrpc": "2.0", "id": call["id"], "result": result}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found
