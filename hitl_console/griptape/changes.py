"""What a code task or a tool changes on the tasks around it, kept for the replays that skip its code."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from griptape.structures import Structure
from griptape.tasks import BaseTask
from griptape.tools import StructuredOutputTool

from hitl_console.core.models import Step, StepState
from hitl_console.engine import steps
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.codec import Unsupported
from hitl_console.engine.exceptions import RunFailure
from hitl_console.griptape.activities import tools_of
from hitl_console.griptape.task_traits import name_of
from hitl_console.griptape.templates.views import is_developers

_NAME = "changes to tasks"
_RUN = "run"

# Whose it is, as a task's position or _RUN; which attribute; and in a context, the keys that lead to it.
_Place = tuple[Any, ...]
# Each value, with its stored form if it has one.
Snapshot = dict[_Place, tuple[Any, Any]]
_Parts = Callable[[Any], Iterable[tuple[Any, Any]]]


class Lost(Exception):
    """Names a change that cannot be made again, and says why."""


@dataclass
class _Replay:
    notes: list[Step]
    # Work that ran side by side saw each other's changes, so the note that was stored last decides.
    newest: dict[_Place, int] = field(default_factory=dict)


_replay: ContextVar[_Replay] = ContextVar("hitl_changes")


def begin(attempt: Attempt) -> None:
    def is_of_finished_work(note: Step) -> bool:
        work = attempt.steps.get(note.key.rpartition("/")[0])
        return work is not None and work.state == StepState.DONE

    notes = [step for step in attempt.steps.values() if step.kind == "note" and step.key.endswith("/changes")]
    _replay.set(_Replay(sorted(filter(is_of_finished_work, notes), key=lambda note: note.pk)))


@contextmanager
def keeping(scope: Scope) -> Iterator[None]:
    """Around the developer's code. An interruption leaves nothing to keep, as that code runs again."""
    before = snapshot(scope)
    try:
        yield
    except Exception:
        _keep(scope, before)
        raise
    _keep(scope, before)


def replay(scope: Scope, prefix: str) -> None:
    """Make the changes of the finished work whose keys start so."""
    state = _replay.get(_Replay([]))
    for note in (note for note in state.notes if note.key.startswith(prefix)):
        try:
            made = put_back(scope, scope.attempt.value_of(note, exactly=True), note.pk)
        except Lost as what:
            raise RunFailure(
                f"The run cannot resume past the task {name_of(scope.subject)}, which changed {what}. "
                "Pass plain data in a context, and set the rest in the factory."
            ) from None
        state.newest.update(dict.fromkeys(made, note.pk))


def put_back(scope: Scope, changes: list[Any], order: int) -> list[_Place]:
    """Gives the places that it changed: not those that work stored after `order` has."""
    newest, owners, made = _replay.get(_Replay([])).newest, dict(_owners(scope)), []
    for *where, how, value in changes:
        place = tuple(where)
        if place[0] in owners and newest.get(place, 0) <= order:
            _apply(scope, owners[place[0]], place, how, value)
            made.append(place)
    return made


def _owners(scope: Scope) -> Iterator[tuple[str, Any]]:
    if info := scopes.run_info.get():
        yield _RUN, info
    for outer in scope.lineage():
        if isinstance(outer.subject, Structure):
            for position, task in enumerate(outer.subject.tasks):
                yield outer.key_of(f"t{position}"), task


def snapshot(scope: Scope) -> Snapshot:
    found: Snapshot = {}
    for name, owner in _owners(scope):
        found |= contents(scope, (name, "context"), owner.context, _parts_of, set())
        if isinstance(owner, BaseTask) and not owner.is_finished():
            given = getattr(owner, "_input", None)
            tools = [each.name for each in tools_of(owner) if not isinstance(each, StructuredOutputTool)]
            found[name, "_input"] = given, _encoded_or_none(scope, given)
            found[name, "rules"] = list(getattr(owner, "rules", ())), None
            found[name, "tools"] = tools, None
    return found


def contents(scope: Scope, place: _Place, holder: Any, parts_of: _Parts, seen: set[int]) -> Snapshot:
    """What the journal cannot keep whole, such as a Django row, is followed part by part."""
    found: Snapshot = {}
    seen.add(id(holder))
    for key, value in parts_of(holder):
        if _encoded_or_none(scope, key) is None:
            continue
        found[*place, key] = value, (encoded := _encoded_or_none(scope, value))
        if encoded is None and id(value) not in seen:
            found |= contents(scope, (*place, key), value, parts_of, seen)
    return found


def _parts_of(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, list | tuple):
        return list(enumerate(holder))
    if isinstance(holder, dict):
        return list(holder.copy().items())
    attributes = getattr(holder, "__dict__", {}).copy() if is_developers(holder) else {}
    return [(name, value) for name, value in attributes.items() if not _is_cache(holder, name)]


def _is_cache(holder: Any, name: str) -> bool:
    return name.startswith("_") or type(getattr(type(holder), name, None)).__name__ == "cached_property"


def _encoded_or_none(scope: Scope, value: Any) -> Any:
    try:
        return scope.attempt.codec.encode(value)
    except Unsupported:
        return None


def since(scope: Scope, before: Snapshot) -> list[Any]:
    after = snapshot(scope)
    # A part goes with its holder, if that is gone or is now kept whole.
    holders = {place for place, (_, encoded) in after.items() if encoded is None}
    gone = [place for place in before if place not in after and place[1] == "context"]
    changes = [[*place, "removed", None] for place in gone if len(place) == 3 or place[:-1] in holders]
    for place, (value, encoded) in after.items():
        old, old_encoded = before.get(place, (object(), None))
        if place[1] in ("rules", "tools"):
            if place in before and value != old:
                changes.append([*place, "lost", None])
        elif encoded != old_encoded or (encoded is None and value is not old):
            how = "lost" if encoded is None else "edited" if value is old else "set"
            changes.append([*place, how, encoded])
    return changes


def _keep(scope: Scope, before: Snapshot) -> None:
    if changes := since(scope, before):
        step = steps.step_at(scope.child("changes"), "note", _NAME)
        scope.attempt.record(step, changes)


def _apply(scope: Scope, owner: Any, place: _Place, how: str, encoded: Any) -> None:
    _, attribute, *keys = place
    try:
        if how == "lost":
            raise Unsupported("the journal cannot keep that")
        value = encoded and scope.attempt.codec.decode(encoded, exactly=True)
        if keys:
            _change(owner.context, keys, how, value)
        else:
            setattr(owner, attribute, value)
    except (TypeError, ValueError, LookupError) as error:
        what = f"context[{keys[0]!r}]" if keys else attribute.lstrip("_")
        whose = f"the task {name_of(owner)}" if isinstance(owner, BaseTask) else "the run"
        raise Lost(f"the {what} of {whose}: {error}") from None


def _change(holder: Any, keys: list[Any], how: str, value: Any) -> None:
    *path, key = keys
    for step in path:
        holder = holder[step]
        holder = holder if isinstance(holder, dict | list | tuple) else vars(holder)
    if not isinstance(holder, dict) and (how == "removed" or key >= len(holder)):
        raise Unsupported("the journal cannot keep that list")
    old = holder.get(key) if isinstance(holder, dict) else holder[key]
    if how == "removed":
        holder.pop(key, None)
    elif not (how == "edited" and type(old) is type(value) and _refill(old, value)):
        holder[key] = value


def _refill(old: Any, value: Any) -> bool:
    """In place, as other code may hold the same object."""
    if isinstance(old, list):
        old[:] = value
    elif isinstance(old, dict | set):
        old.clear()
        old.update(value)
    elif hasattr(old, "__dict__"):
        vars(old).update(vars(value))
    else:
        return False
    return True
