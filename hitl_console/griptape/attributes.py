"""What a callback changes on Griptape's own objects, such as a task's output or a driver's temperature."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
from griptape.structures import Structure, Workflow
from griptape.tasks import BaseTask

from hitl_console.engine.attempts.scopes import Scope
from hitl_console.griptape import changes

# Kept by `changes` or `task_memory`, or set by the console, which other branches may do at any time.
_PASSED_OVER = {
    *("structure", "context", "_input", "try_run", "after_hook"),
    *("task_memory", "meta_memory", "input_memory", "output_memory"),
}
# Griptape keeps these behind a property. Any other attribute behind one is a cache.
_NO_CACHES = ("_tasks", "_rulesets")
_GONE = object()


def snapshot(scope: Scope, owner: Any) -> changes.Snapshot:
    root = root_of(owner)
    return {(): (root, None), **changes.contents(scope, (), root, _parts_of, set())} if owner else {}


def since(scope: Scope, owner: Any, before: changes.Snapshot) -> list[Any]:
    """Each changed path, with its stored value or None."""
    after = snapshot(scope, owner)
    both = [*before.items(), *after.items()]
    # In a workflow, other tasks work meanwhile.
    busy = [
        path
        for path, (task, _) in both
        if isinstance(task, BaseTask) and task is not owner and isinstance(task.structure, Workflow)
        if task.is_running() or before.get((*path, "state"), [None])[0] is not task.state
        if not task.is_skipped()
    ]
    changed: list[tuple[Any, Any]] = []
    for path in dict(both):
        (old, was), (new, now) = before.get(path, (_GONE, None)), after.get(path, (_GONE, None))
        is_covered = any(path[: len(each)] == each for each in (*busy, *(each for each, _ in changed)))
        if (was != now or (now is None and old is not new)) and not is_covered:
            changed.append((path, now))
    return changed


def put_back(scope: Scope, owner: Any, changed: list[Any]) -> None:
    for path, encoded in changed:
        try:
            holder = root_of(owner)
            for key in path[:-1]:
                holder = dict(_parts_of(holder))[key]
            setattr(holder, path[-1], scope.attempt.codec.decode(encoded, exactly=True))
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise changes.Lost(f"{'.'.join(map(str, path)).lstrip('_')}: {error}") from None


def root_of(owner: Any) -> Any:
    return owner if isinstance(owner, Structure) else getattr(owner, "structure", None) or owner


def _parts_of(holder: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(holder, list | tuple):
        yield from enumerate(list(holder))
    elif isinstance(holder, dict):
        yield from ((str(key), value) for key, value in holder.copy().items())
    elif attrs.has(cls := type(holder)):
        for name in {**attrs.fields_dict(cls), **getattr(holder, "__dict__", {})}:
            is_cache = isinstance(getattr(cls, name.lstrip("_"), None), property | cached_property)
            if name in _NO_CACHES or not (is_cache or name in _PASSED_OVER):
                yield name, getattr(holder, name, None)
