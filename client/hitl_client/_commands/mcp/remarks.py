"""Telling the model of an edit or of feedback, beside a tool's result.

A host may show the model only a result's `structuredContent`, so the remark goes there too. Clients check
that against the tool's output schema, so the schema that they are given has room for it.
"""

from typing import Any

from ...connection import Json
from . import messages

_KEY = "hitl_console_note"
_NOTE = {"type": "string", "description": "What the person who approved this call changed or said."}
# Beside any of these, listing one more property may not be enough to let it in.
_INVOLVED = {
    *("$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if", "const", "enum"),
    *("patternProperties", "maxProperties", "dependentSchemas", "dependencies"),
}


def add(result: Json, remark: str) -> None:
    content = result.get("content")
    result["content"] = [*(content if isinstance(content, list) else []), {"type": "text", "text": remark}]
    if (structured := result.get("structuredContent")) is not None:
        rest = structured if isinstance(structured, dict) else {"result": structured}
        # First, as a host may cut a long result short.
        result["structuredContent"] = {_KEY: remark} | rest | {_KEY: remark}


def make_room(tool: Json) -> bool:
    """True if the tool's output schema had to change."""
    if not (schema := messages.part(tool, "outputSchema")):
        return False
    takes_any_name = schema.get("propertyNames") in (None, {"type": "string"})
    if schema.get("type") != "object" or _INVOLVED & schema.keys() or not takes_any_name:
        kept = {name: schema.pop(name) for name in ("$schema", "$id") if name in schema}
        typed = {"type": "object"} if schema.get("type") == "object" else {}
        with_note = {"type": "object", "properties": {_KEY: _NOTE}, "required": [_KEY]}
        tool["outputSchema"] = kept | typed | {"anyOf": [_moved(schema, "#/anyOf/0"), with_note]}
    elif any(
        schema.get(name, True) not in (True, {}) for name in ("additionalProperties", "unevaluatedProperties")
    ):
        schema["properties"] = messages.part(schema, "properties") | {_KEY: _NOTE}
    else:
        return False
    return True


def _moved(schema: Any, root: str) -> Any:
    """With its references to its own parts following it to `root`."""
    if isinstance(schema, list):
        return [_moved(each, root) for each in schema]
    # Inside a part with an address of its own, references start from that part.
    if not isinstance(schema, dict) or isinstance(schema.get("$id"), str):
        return schema
    moved = {name: _moved(value, root) for name, value in schema.items()}
    if isinstance(target := schema.get("$ref"), str) and (target == "#" or target.startswith("#/")):
        moved["$ref"] = root + target[1:]
    return moved
