"""Event listeners and `on_before_run` and `on_after_run` callbacks.

Each runs once, and a replay skips it, unless it builds something that the replay needs.
"""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from griptape.artifacts import ErrorArtifact
from griptape.drivers.prompt import BasePromptDriver
from griptape.events import BaseEvent, EventBus, EventListener, StartPromptEvent
from griptape.structures import Structure
from griptape.tasks import BaseTask

from hitl_console.base.values import digest
from hitl_console.core.models import Step
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import RunFailure
from hitl_console.griptape import attributes, changes, closures, recordings

# The position of a model call, a structure or a task. A replay can step over those.
_SKIPPABLE = re.compile(r"[mst]\d+")


class OwnListener(EventListener):
    """One of the console's, which hears replayed events too."""


@dataclass
class _Attempt:
    counts: Counter[str] = field(default_factory=Counter)
    drivers: dict[int, Any] = field(default_factory=dict)
    # For each place, the last note that changed it. Branches may replay in another order than they ran in.
    newest: dict[Any, int] = field(default_factory=dict)
    # By the id of each listener or callback, its variables as this attempt first found them.
    variables: dict[int, str] = field(default_factory=dict)


@dataclass
class _Observer:
    scope: Scope
    name: str
    code: Any
    # True if it changed something that the journal cannot put back.
    must_repeat: bool = False


_putting_back = threading.Lock()
_attempt: ContextVar[_Attempt] = ContextVar("hitl_observers")
_running: ContextVar[_Observer | None] = ContextVar("hitl_observer", default=None)


@contextmanager
def observing() -> Iterator[None]:
    """Around an attempt. A driver's batch would otherwise wait with the run, and be lost when it parks."""
    _attempt.set(state := _Attempt())

    def send_batches() -> None:
        for driver in list(state.drivers.values()):
            driver.flush_events()

    scopes.inside_run("An agent").attempt.waiter.on_hold.append(send_batches)
    try:
        yield
    finally:
        send_batches()


def publish(_bus: object, _original: object, event: BaseEvent, *, flush: bool = False) -> None:
    scope = scopes.innermost()
    for listener in EventBus.event_listeners:
        deliver = partial(listener.publish_event, event, flush=flush)
        wanted = listener.event_types is None or isinstance(event, tuple(listener.event_types))
        if not (scope and scope.is_entered and wanted) or isinstance(listener, OwnListener):
            deliver()
            continue
        if recordings.playing.get():
            # Such a listener may shape the prompt. Any other would report what never happened.
            if isinstance(event, StartPromptEvent) and not listener.event_listener_driver:
                deliver()
            continue
        if driver := listener.event_listener_driver:
            _attempt.get().drivers[id(driver)] = driver
        # A replay calls no model, so each of these events is new.
        if isinstance(scope.subject, BasePromptDriver):
            deliver()
        else:
            code = listener.on_event or driver
            name = getattr(code, "__qualname__", type(code).__qualname__)
            _once(scope, f"the listener {name} of {type(event).__name__}", code, deliver)


def call_back(name: str, owner: Any, original: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    invoke = partial(original, *args, **kwargs)
    if recording := recordings.playing.get():
        if name == "on_before_run":
            if isinstance(owner, Structure):
                recording.restore_changes(scopes.inside_run("A case"))
            invoke()
    elif (code := getattr(owner, name)) and (scope := scopes.current()):
        _once(scope, f"the {name} of a {type(owner).__name__}", code, invoke, owner)
    else:
        invoke()


def note_lost_change() -> None:
    if (observer := _running.get()) and observer.scope is scopes.innermost():
        observer.must_repeat = True


def _once(scope: Scope, who: str, code: Any, invoke: Callable[[], None], owner: Any = None) -> None:
    """`owner` has the callback, and is None for a listener."""
    if scope.interruption:
        return  # The code is unwinding. A later attempt gets here in the ordinary way.
    attempt, outer, counts = scope.attempt, _running.get(), _attempt.get().counts
    # What a listener publishes is counted apart, as a replay that skips the listener never publishes it.
    kind = f"{outer.name if outer and outer.scope is scope else scope.key} {who}"
    with scope.lock:
        counts[kind] += 1
        name = digest([kind, counts[kind]])[:20]
    if id(code) not in (variables := _attempt.get().variables):
        variables[id(code)] = closures.fingerprint(code)
    if note := attempt.steps.get(f"_once.{name}"):
        filled, *kept = attempt.value_of(note)
        # It had filled variables that the factory has since made anew. Later code may read them.
        if filled == variables[id(code)]:
            invoke()
        else:
            _replay(scope, who, note, kept, owner)
    elif name not in attempt.heard.earlier:
        _run(_Observer(scope, name, code), who, invoke, owner)


def _run(observer: _Observer, who: str, invoke: Callable[[], None], owner: Any) -> None:
    scope, attempt, error = observer.scope, observer.scope.attempt, None
    before, settings = changes.snapshot(scope), attributes.snapshot(scope, owner)
    children, listeners = set(scope.children), list(map(id, EventBus.event_listeners))
    variables, token = closures.fingerprint(observer.code), _running.set(observer)
    try:
        invoke()
    except Exception as raised:
        error = raised
    finally:
        _running.reset(token)
    taken = [key.rpartition("/")[2] for key in scope.children.copy() if key not in children]
    changed, set_anew = changes.since(scope, before), attributes.since(scope, owner, settings)
    must_repeat = (
        observer.must_repeat
        or any(how == "lost" for *_, how, _ in changed)
        or any(encoded is None for _, encoded in set_anew)
        or (owner and listeners != list(map(id, EventBus.event_listeners)))
        # One that uses `step()` or waits says for itself what must not be repeated.
        or not all(scope.is_alone() and _SKIPPABLE.fullmatch(each) for each in taken)
    )
    if not (scope.interruption or must_repeat):
        has_filled = closures.fingerprint(observer.code) != variables
        filled = _attempt.get().variables[id(observer.code)] if has_filled else ""
        kept = [filled, changed, set_anew, [position[0] for position in taken], error]
        retriable = not scope.markers() and _ends_run(scope.subject, has_raised=error is not None)
        if owner or retriable or any(kept):
            note = Step(key=f"_once.{observer.name}", kind="note", name=who, retriable=retriable)
            attempt.record(note, kept)
        else:
            attempt.heard.add(observer.name)
    if error:
        raise error


def _replay(scope: Scope, who: str, note: Step, kept: list[Any], owner: Any) -> None:
    changed, settings, letters, error = kept
    newest, root = _attempt.get().newest, id(attributes.root_of(owner))

    def is_newest(*place: Any) -> bool:
        newest[place] = max(newest.get(place, 0), note.pk)
        return newest[place] == note.pk

    try:
        with _putting_back:
            changes.put_back(scope, [each for each in changed if is_newest(*each[:-2])], note.pk)
            attributes.put_back(scope, owner, [each for each in settings if is_newest(root, *each[0])])
    except changes.Lost as what:
        failure = RunFailure(
            f"The run cannot resume past {who}, which changed {what}. Make that change in the factory. "
            "Or put its outside effects in step(), and it will run again on each resume."
        )
        scope.interrupt(failure)
        raise failure from None
    for letter in letters:
        scope.next(letter)
    if error:
        raise error


def _ends_run(subject: Any, *, has_raised: bool) -> bool:
    """Whether it has failed the run. A retry then brings it to a new end, which is news."""
    if isinstance(subject, Structure):
        return has_raised or any(_ends_run(task, has_raised=False) for task in subject.tasks)
    if not isinstance(subject, BaseTask):
        return has_raised and subject is None
    carries_on = subject.structure and not subject.structure.fail_fast and subject.child_ids
    return not carries_on and (has_raised or isinstance(subject.output, ErrorArtifact))
