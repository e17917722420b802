"""A call's arguments, against its activity's schema."""

import inspect
from collections.abc import Callable
from typing import Any

from griptape.tools import BaseTool
from schema import Schema

from hitl_console.base.values import check_json
from hitl_console.runtime.gates import Gate, gate_of

_SCALARS = (bool, int, float, str)


def json_schema_of(tool: BaseTool, activity: Callable[..., Any]) -> dict[str, Any] | None:
    schema = tool.activity_schema(activity)
    if schema is None:
        return None
    # Not the tool's own to_activity_json_schema: for pydantic, that makes optional fields required.
    described = schema.json_schema("arguments") if isinstance(schema, Schema) else schema.model_json_schema()
    described.pop("$id", None)
    check_json(described, "schema")
    return described


def as_understood(tool: BaseTool, activity: Callable[..., Any], args: dict[str, Any]) -> dict[str, Any]:
    """The arguments with the schema's coercions and the defaults written out.

    Rules and people judge these, and the tool gets these, so "false" is never shown as text and run as true.
    """
    schema = tool.activity_schema(activity)
    if schema is None:
        return args
    parsed = schema.validate(args) if isinstance(schema, Schema) else dict(schema.model_validate(args))
    understood = {name: _coerced(value, parsed.get(name)) for name, value in args.items()}
    parameters = inspect.signature(activity).parameters
    for name, field in (json_schema_of(tool, activity) or {}).get("properties", {}).items():
        default = field.get("default") if isinstance(field, dict) else None
        if default is None and name in parameters and type(parameters[name].default) in _SCALARS:
            default = parameters[name].default
        if default is not None:
            understood.setdefault(name, default)
    return understood


def fault_in(tool: BaseTool, activity: Callable[..., Any], args: dict[str, Any]) -> str:
    """What the tool's own schema has against these arguments, if anything."""
    try:
        if (schema := tool.activity_schema(activity)) is not None:
            tool.validate_activity_schema(schema, args)
    except Exception as error:
        return str(error) or type(error).__name__
    return ""


def unknown_redactions(tool: BaseTool, gate: Gate, args: dict[str, Any]) -> list[str]:
    """A misspelt name in `redact` would show the secret. One gate may cover several activities."""
    unknown = [name for name in gate.redact if name not in args]
    for activity in tool.activities() if unknown else ():
        if gate_of(activity) is gate:
            schema = json_schema_of(tool, activity) or {}
            if schema.get("additionalProperties"):
                return []
            unknown = [name for name in unknown if name not in schema.get("properties", ())]
    return unknown


def _coerced(given: Any, parsed: Any) -> Any:
    if isinstance(given, list) and isinstance(parsed, list) and len(given) == len(parsed):
        return list(map(_coerced, given, parsed))
    if isinstance(given, dict) and (
        fields := parsed if isinstance(parsed, dict) else getattr(parsed, "__dict__", None)
    ):
        return {name: _coerced(value, fields.get(name)) for name, value in given.items()}
    return parsed if type(parsed) in _SCALARS and type(parsed) is not type(given) else given
