"""A call's arguments in two forms: as people and rules see them, and as the tool gets them."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, Protocol

from hitl_console.base.values import changed_names, same_json
from hitl_console.engine.gates.declarations import Gate
from hitl_console.engine.tool_values import copied

# The keys and indexes that lead to one value in the arguments.
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Default:
    """What stands for an argument, or for a part of one, that the call leaves out."""

    path: Path
    shown: Any
    value: Any
    # The schema would come to the same again, so the tool need not be told.
    is_constant: bool
    is_passed: bool = False


@dataclass(frozen=True)
class Reading:
    shown: dict[str, Any]  # JSON, for people and rules
    passed: dict[str, Any]  # the same call, as the tool gets it
    # `shown` after the schema's own validators and the defaults inside its arguments, if those change it.
    parsed: dict[str, Any] | None = None
    # Defaults that a parameter gets although the schema would not accept them from a caller.
    unchecked: list[str] = field(default_factory=list)
    # Where `shown` has a default that may depend on the other arguments.
    defaults: list[Path] = field(default_factory=list)
    left_out: list[Default] = field(default_factory=list)
    # Why the tool can no longer get what was shown.
    fault: str = ""

    @property
    def left_out_names(self) -> list[str]:
        return [str(default.path[0]) for default in self.left_out if len(default.path) == 1]

    def respelled(self, approved: dict[str, Any]) -> dict[str, Any]:
        changed = {(name,) for name in changed_names(self.shown, approved)}
        # The parts of an edited default that were left alone stay the objects that they are.
        edited = {str(each.path[0]): each.value for each in self.left_out if each.path in changed}
        return copied(_respelled(approved, self.shown, self.passed | edited))

    def for_schema(self, approved: dict[str, Any]) -> dict[str, Any]:
        untouched = [name for name in self.unchecked if same_json(approved.get(name), self.shown[name])]
        return {name: value for name, value in self.respelled(approved).items() if name not in untouched}


class Activity(Protocol):
    """One thing that a tool can do, as the agent framework describes it."""

    tool_name: str
    name: str
    function: Callable[..., Any]
    is_available: bool
    only_asks: bool

    def read(self, args: dict[str, Any]) -> Reading:
        """Raises if the schema refuses the arguments."""

    def validate(self, args: dict[str, Any]) -> None: ...
    def json_schema(self, shown: dict[str, Any]) -> dict[str, Any] | None: ...
    def unknown_arguments(self, names: list[str], gate: Gate) -> list[str]:
        """The names that are no argument of any activity with this gate."""

    def artifacts_named_in(self, args: dict[str, Any], secrets: Collection[str]) -> list[dict[str, Any]]:
        """As cleaned evidence: the stored results that these arguments name, and the model has not seen."""


def is_same_call(typed: Any, shown: Any) -> bool:
    """Whether the schema only respelled an edit, as "7" to 7."""
    if isinstance(typed, dict) and isinstance(shown, dict):
        return typed.keys() == shown.keys() and all(is_same_call(typed[name], shown[name]) for name in typed)
    if isinstance(typed, list) and isinstance(shown, list):
        return len(typed) == len(shown) and all(map(is_same_call, typed, shown))
    return same_json(typed, shown) or typed == json.dumps(shown)


def _respelled(approved: Any, shown: Any, passed: Any) -> Any:
    """The approved value in the form that the tool gets. Parts that nobody edited come from `passed`."""
    if same_json(approved, shown):
        return passed
    if isinstance(approved, dict) and isinstance(shown, dict) and isinstance(passed, dict):
        return {
            name: _respelled(value, shown[name], passed[name]) if name in passed and name in shown else value
            for name, value in approved.items()
            if name in passed or name not in shown or not same_json(value, shown[name])
        } | {name: value for name, value in passed.items() if name not in shown and name not in approved}
    if (
        isinstance(approved, list)
        and isinstance(shown, list)
        and isinstance(passed, list)
        and shown
        and passed
    ):
        known, items = list(zip(shown, passed, strict=False)), []
        for index, item in enumerate(approved):
            same = (pair for pair in known if same_json(pair[0], item))
            # An item that matches none was edited in its place, or added after the last.
            origin = next(same, known[min(index, len(known) - 1)])
            items.append(_respelled(item, *origin))
        return items
    if isinstance(passed, str) and not isinstance(shown, str) and isinstance(approved, int | float):
        return json.dumps(approved)
    return approved


def has_path(value: Any, path: Path) -> bool:
    try:
        value_at(value, path)
    except (LookupError, TypeError):
        return False
    return True


def value_at(value: Any, path: Path) -> Any:
    return reduce(getitem, path, value)


def put_at(args: Any, path: Path, value: Any) -> None:
    value_at(args, path[:-1])[path[-1]] = value
