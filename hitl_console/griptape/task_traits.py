"""Knowing a task again, though Griptape makes up its id anew in every run unless the developer gives one."""

import re
from typing import Any

from griptape.artifacts import TextArtifact
from griptape.tasks import BaseTask

from hitl_console.base.values import digest
from hitl_console.engine.attempts.inputs import fixed_parts

Traits = dict[str, str]
_GENERATED_ID = re.compile("[0-9a-f]{32}")


def is_named(task: BaseTask) -> bool:
    return not _GENERATED_ID.fullmatch(task.id)


def name_of(task: BaseTask) -> str:
    return task.id if is_named(task) else type(task).__name__


def traits_of(task: BaseTask) -> Traits:
    """A digest of each trait. A deploy may change some, and the others still say which task this is."""
    given = getattr(task, "_input", None)
    builder = getattr(getattr(task, "structure_run_driver", None), "create_structure", None)
    function = getattr(task, "on_run", None) or builder or given
    inner = getattr(function, "func", function)
    code = getattr(inner, "__code__", None)
    tools = [*getattr(task, "tools", ()), *filter(None, [getattr(task, "tool", None)])]
    traits = {
        "input": texts_in(given),
        "function": getattr(inner, "__qualname__", ""),
        "code": code and fixed_parts((code.co_code, code.co_consts, code.co_names)),
        "values": fixed_parts(function),
        "tools": [tool.name for tool in tools],
        "rules": [ascii(rule.value) for each in getattr(task, "rulesets", ()) for rule in each.rules],
        "context": fixed_parts(tuple(task.context.items())),
    }
    return {name: digest(trait) for name, trait in traits.items()}


def texts_in(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return list(map(texts_in, given))
    return fixed_parts(given.value if isinstance(given, TextArtifact) else given)


def find_move(names: list[str], before: list[Traits], now: list[Traits]) -> tuple[int, int] | None:
    """The old and the new position of a task that is more like a namesake than like the one in its place."""

    def likeness(old: int, new: int) -> int:
        return len(before[old].items() & now[new].items())

    changed = [old for old in range(len(now)) if before[old] != now[old]]
    moves = ((old, new) for old in changed for new in changed if names[old] == names[new])
    return next(((old, new) for old, new in moves if likeness(old, new) > likeness(old, old)), None)
