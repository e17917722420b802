"""A Griptape tool's activities: gating them, and presenting them to the engine."""

import inspect
from collections.abc import Callable, Collection, Iterable
from types import MethodType
from typing import Any, TypeVar, Unpack

from griptape.tools import BaseTool

from hitl_console._shared.options import listed
from hitl_console.engine.gates.arguments import Reading
from hitl_console.engine.gates.declarations import Gate, Options, gate_from, gate_of, guarded
from hitl_console.engine.tool_values import Values, is_marker
from hitl_console.griptape import schemas

Tool = TypeVar("Tool", bound=BaseTool)


def gate(tool: Tool, activities: str | Iterable[str] | None = None, **options: Unpack[Options]) -> Tool:
    """Gate these activities, or all, of a tool that you cannot edit. Returns the same tool."""
    declared = gate_from(dict(options))
    # Not tool.activities(), which leaves out those that an allowlist hides.
    members = dict(
        inspect.getmembers(tool, lambda member: inspect.ismethod(member) and hasattr(member, "is_activity"))
    )
    for name in list(members) if activities is None else listed(activities):
        if name not in members:
            raise ValueError(f"{tool.name} has no activity {name!r}. It has: {', '.join(members)}.")
        setattr(tool, name, MethodType(guarded(members[name].__func__, gate=declared), tool))
    return tool


def tools_of(task: object) -> list[BaseTool]:
    only = getattr(task, "tool", None)
    return [only] if only else list(getattr(task, "tools", ()))


def with_defaults(
    build: Callable[..., dict[str, Any]], function: Callable[..., Any], params: dict[str, Any]
) -> dict[str, Any]:
    """An activity's keyword arguments. Griptape's `build` gives None to a parameter that was left out."""
    kwargs, values = build(function, params), params.get("values")
    if not isinstance(values, Values):
        return kwargs
    for name, parameter in inspect.signature(function).parameters.items():
        takes_it = name not in ("values", "params") and parameter.kind is not parameter.VAR_KEYWORD
        wants_to_know = parameter.default is not parameter.empty and is_marker(parameter.default)
        if takes_it and name in values.left_out and not wants_to_know:
            kwargs[name] = values[name]
    return kwargs


class ToolActivity:
    """Implements the engine's `Activity`."""

    def __init__(self, tool: BaseTool, function: Callable[..., Any]) -> None:
        self.tool, self.function = tool, function
        self.tool_name, self.name = tool.name, tool.activity_name(function)
        # Not for a subclass, which may do more.
        self.only_asks = vars(type(tool)).get("_only_asks", False)
        # Griptape hides a listed activity from the model, yet runs it if the model names it.
        allowed, denied = tool.allowlist, tool.denylist
        self.is_available = self.name not in (denied or ()) and (allowed is None or self.name in allowed)

    def read(self, args: dict[str, Any]) -> Reading:
        return schemas.read(self.tool.activity_schema(self.function), self.function, args)

    def validate(self, args: dict[str, Any]) -> None:
        if (schema := self.tool.activity_schema(self.function)) is not None:
            self.tool.validate_activity_schema(schema, args)

    def json_schema(self, shown: dict[str, Any]) -> dict[str, Any] | None:
        return schemas.json_schema(self.tool.activity_schema(self.function), shown)

    def unknown_arguments(self, names: list[str], gate: Gate) -> list[str]:
        for function in self.tool.activities() if names else ():
            if gate_of(function) is gate:
                schema = schemas.json_schema(self.tool.activity_schema(function), {}) or {}
                if schema.get("additionalProperties"):
                    return []
                names = [name for name in names if name not in schema.get("properties", ())]
        return names

    def artifacts_named_in(self, args: dict[str, Any], secrets: Collection[str]) -> list[dict[str, Any]]:
        # Late, as `gate` must be importable before Django is set up.
        from hitl_console.griptape import evidence

        return evidence.named_in(self.tool.input_memory or (), args, secrets)
