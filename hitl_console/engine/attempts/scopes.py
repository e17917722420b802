"""Where in a run the current code is.

A scope's key is its position, such as `s0/t1/a2.0/w0`: structure 0, task 1, turn 2's call 0, wait 0.
Positions are the only names that stay the same when a run is rebuilt; Griptape's ids are random.
"""

import asyncio
import threading
import time
from asyncio import CancelledError
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, ref

from django.conf import settings

from hitl_console.base.context import setting
from hitl_console.engine.attempts.threads import has_event_loop
from hitl_console.engine.exceptions import Drain, Interruption, RunFailure, Superseded

if TYPE_CHECKING:
    from hitl_console.engine.attempts.attempt import Attempt
    from hitl_console.engine.attempts.markers import Marker

# Begins the key of a note that keeps a position for a thread's work. See `places`.
TICKET = "_ticket."
# How long a scope's end waits for a thread that has worked in it.
THREAD_SECONDS = 5.0
_THREAD_ADVICE = (
    "Join a thread in the function that starts it, and leave out daemon=True. For a thread that lives on, "
    "wrap each of its jobs in griptape.utils.with_contextvars, or use a ThreadPoolExecutor."
)


@dataclass(frozen=True)
class RunInfo:
    id: str
    context: dict[str, Any]
    on_behalf_of: str | None


class NoRun(RunInfo):
    """What a factory sees when a worker calls it only to list its tools. It notes what the factory reads."""

    def __init__(self) -> None:
        super().__init__(id="", context={}, on_behalf_of=None)
        self.was_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("context", "on_behalf_of"):
            self.was_read = True
        return super().__getattribute__(name)


@dataclass(frozen=True)
class Call:
    args: dict[str, Any]
    tool: str
    activity: str
    context: dict[str, Any]
    idempotency_key: str


@dataclass(eq=False)
class Scope:
    attempt: "Attempt"
    key: str = ""
    parent: "Scope | None" = None
    # The Griptape structure, task, action or driver that this scope is for.
    subject: Any = None
    call: Call | None = None
    marker: "Marker | None" = None
    # While a traced call or code task is at work, its `spans.Recording`.
    recording: Any = None
    # The gates whose bodies this call may enter, each once.
    permits: list[object] = field(default_factory=list)
    # True while the developer's own function runs, which a replay will skip.
    in_body: bool = False
    # True if that function is our own, and only asks.
    only_asks: bool = False
    is_entered: bool = False
    interruption: Interruption | None = None
    children: dict[str, "Scope"] = field(default_factory=dict)
    # For each letter, its `Places`.
    places: dict[str, Any] = field(default_factory=dict)
    lock: threading.Condition = field(default_factory=threading.Condition)
    # The plain threads that were started in this scope and have used its run.
    guests: set[threading.Thread] = field(default_factory=set)
    _ordinals: Counter[str] = field(default_factory=Counter)
    # The thread that entered this scope, and its asyncio task.
    _entrant: tuple[int, object] = (0, None)

    def key_of(self, name: str) -> str:
        return f"{self.key}/{name}" if self.key else name

    def child(self, name: str, subject: object = None) -> "Scope":
        scope = Scope(self.attempt, self.key_of(name), self, subject)
        self.children[scope.key] = scope
        return scope

    def peek(self, letter: str) -> str:
        while self.key_of(f"{TICKET}{letter}{self._ordinals[letter]}") in self.attempt.steps:
            self._ordinals[letter] += 1
        return self.key_of(f"{letter}{self._ordinals[letter]}")

    def next(self, letter: str, subject: object = None) -> "Scope":
        # Code that swallowed an interruption gets it again here.
        if self.interruption:
            raise self.interruption
        self.peek(letter)
        self._ordinals[letter] += 1
        return self.child(f"{letter}{self._ordinals[letter] - 1}", subject)

    def is_alone(self) -> bool:
        """Whether the code that entered this scope is calling, or the only task of its event loop."""
        return _caller() == self._entrant or (_caller()[0] == self._entrant[0] and len(running_tasks()) <= 1)

    def lineage(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def markers(self) -> list["Marker"]:
        """The markers of the tool calls and code tasks that this scope is in, innermost first."""
        return [scope.marker for scope in self.lineage() if scope.marker]

    @property
    def in_action(self) -> bool:
        return any(marker.armed for marker in self.markers())

    @property
    def is_in_tool(self) -> bool:
        """Whether a park here would make the developer's code run again."""
        return any(scope in self.attempt.bodies and not scope.only_asks for scope in self.lineage())

    def checkpoint(self) -> None:
        """Call before new work. Stops for a cancel or a shutdown, unless an approved action has started."""
        if self.in_action:
            return
        if self.attempt.cancelled:
            raise Superseded
        if self.attempt.host.draining:
            raise Drain
        if self.attempt.step_count >= settings.HITL_MAX_STEPS:
            raise RunFailure(
                f"The run reached the limit of {settings.HITL_MAX_STEPS:,} steps, so it may be stuck in "
                "a loop. If it needs more, raise HITL_MAX_STEPS and retry it."
            )

    def enclosing_call(self) -> Call | None:
        return next((scope.call for scope in self.lineage() if scope.call), None)

    @contextmanager
    def entered(self) -> Iterator["Scope"]:
        """An interruption raised inside ends the scope, even if the code in between caught it."""
        self._entrant, self.is_entered = _caller(), True
        try:
            with setting(_scope, self), self.attempt.connections.watching(), self.unswallowed():
                yield self
                self._await_guests()
        except Interruption as interruption:
            self.interruption = interruption
            self.attempt.note_interruption(interruption)
            if self.parent and not self.parent.interruption:
                self.parent.interruption = interruption
            raise
        finally:
            self.is_entered = False

    def interrupt(self, interruption: Interruption) -> None:
        """For a thread, whose exceptions do not reach the code that started it."""
        self.interruption = self.interruption or interruption
        self.attempt.note_interruption(interruption)

    def _await_guests(self) -> None:
        """A thread that lives on may be serving other runs, whose work must not pass for this one's."""
        deadline = time.monotonic() + THREAD_SECONDS
        while self.guests:
            (thread := self.guests.pop()).join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                raise RunFailure(f"A thread worked for this run and did not end. {_THREAD_ADVICE}")

    @contextmanager
    def unswallowed(self) -> Iterator[None]:
        try:
            yield
        except (Exception, BaseExceptionGroup, CancelledError):
            # asyncio wraps an interruption in a group, or cancels the tasks around it.
            if not self.interruption:
                raise
        if self.interruption:
            raise self.interruption


_scope: ContextVar[Scope | None] = ContextVar("hitl_scope", default=None)
run_info: ContextVar[RunInfo | None] = ContextVar("hitl_run", default=None)
# A plain thread, and the scope that started it. The thread has the run only until that scope ends.
guest: ContextVar[tuple[threading.Thread, Scope] | None] = ContextVar("hitl_guest", default=None)
# Each thread that a run's code started, with the scope that did.
started_in_runs: WeakKeyDictionary[threading.Thread, ref[Scope] | None] = WeakKeyDictionary()


def unguarded_work(attempt: "Attempt") -> list[str]:
    """The developer's code that is at work with no start marker. A new attempt would repeat it."""
    return [
        name
        for scope, name in attempt.bodies.copy().items()
        if not scope.in_action and not any(child.is_entered for child in scope.children.copy().values())
    ]


def running_tasks() -> set[asyncio.Task[Any]]:
    return asyncio.all_tasks() if has_event_loop() else set()


def _caller() -> tuple[int, object]:
    return threading.get_ident(), asyncio.current_task() if has_event_loop() else None


def index_of(item: object, items: list[Any]) -> int:
    """The item's index by identity, as identical calls and tasks compare equal."""
    return next(index for index, candidate in enumerate(items) if candidate is item)


def current() -> Scope | None:
    return None if _has_outlived_its_scope() else _scope.get()


def innermost() -> Scope | None:
    """For code that only passes the scope on, which is no use of the run."""
    return _scope.get()


def _has_outlived_its_scope() -> bool:
    """A plain thread that has not is noted, so that the scope waits for it."""
    thread, scope = guest.get() or (None, None)
    if not (thread and scope) or scope is not _scope.get():
        return False
    scope.guests.add(thread)
    return not scope.is_entered


def unjournaled() -> AbstractContextManager[None]:
    """Run code that has no place in the run, so that it takes no position and leaves no record."""
    return setting(_scope, None)


def inside_run(what: str) -> Scope:
    if scope := current():
        return scope
    refuse_in_stray_thread(what)
    raise _outside(what)


def refuse_while_describing(what: str) -> None:
    if isinstance(run_info.get(), NoRun):
        raise _outside(what)


def refuse_in_stray_thread(what: str) -> None:
    """Work in a thread that has lost its run would meet no rule, and would run again on each resume."""
    thread = threading.current_thread()
    if not _has_outlived_its_scope() and (run_info.get() or thread not in started_in_runs):
        return
    message = f"{what} was called in a thread that does not belong to the run. {_THREAD_ADVICE}"
    if (starter := started_in_runs.get(thread)) and (scope := starter()):
        scope.interrupt(RunFailure(message))
    raise RuntimeError(message)


def current_run() -> RunInfo:
    """The run's `id`, `context` and `on_behalf_of`. Also works inside a factory."""
    refuse_in_stray_thread("current_run()")
    if info := run_info.get():
        return info
    raise _outside("current_run()")


def current_call() -> Call:
    """The tool call's `args`, `tool`, `context`, and an `idempotency_key` that is the same on every retry."""
    if call := inside_run("current_call()").enclosing_call():
        return call
    raise RuntimeError("current_call() works only inside a tool's activity.")


def _outside(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} needs a HITL Console run. Register the agent with @register and start it from the console, "
        "or use the `hitl` fixture in a test."
    )
