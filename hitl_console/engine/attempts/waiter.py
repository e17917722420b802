"""Waiting in place. Once no branch is at work, the run is held or else parks.

A held run does nothing until it is poked. Its worker does that on a hint, or when its sweep finds a change.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol
from uuid import UUID

from hitl_console.core.locks import Lease
from hitl_console.core.models import Request
from hitl_console.core.runs import holding
from hitl_console.engine.attempts.branch_count import PARALLEL_BRANCHES, BranchCount
from hitl_console.engine.attempts.connections import Connections
from hitl_console.engine.attempts.host import Host
from hitl_console.engine.exceptions import Drain, Interruption, Suspend

_IN_TRANSACTION = "It waited inside a database transaction, which was rolled back to free its locks."


def needs_people(request: Request) -> bool:
    """Whether to wait. The worker must first check an edit or a proposal that is new."""
    return request.is_pending and not (request.stale or request.is_being_checked)


class _Attempt(Protocol):
    host: Host
    lease: Lease
    connections: Connections
    interruptions: list[Interruption]
    progressed_at: float

    @property
    def is_doomed(self) -> bool: ...
    @property
    def is_in_tool(self) -> bool: ...
    def look_at(self, request: Request) -> Request: ...
    def store(self, service: Callable[..., Any], *args: Any) -> Any: ...
    def store_heard(self) -> None: ...


class Slot:
    """A run's share of its worker. This one is for where there is no limit."""

    @property
    def is_awaited(self) -> bool:
        return False

    def give_up(self) -> None: ...
    def ask(self) -> None: ...
    def wait(self, *, may_have_locks: bool) -> None: ...


@dataclass(eq=False)
class _Sleeper:
    # Whether a park would make the developer's code run again.
    is_in_tool: bool
    request_id: UUID | None = None
    until: float = math.inf
    # How many of the project's database connections it keeps open.
    connections: int = 0
    is_poked: bool = False
    alarm: threading.Event = field(default_factory=threading.Event)

    def poke(self) -> None:
        self.is_poked = True
        self.alarm.set()


class Waiter:
    def __init__(self, attempt: _Attempt) -> None:
        self._attempt, self._room = attempt, attempt.host.room
        self.branches = BranchCount(self._follow_branches)
        self.slot = Slot()
        # The version of each request waited for, including by branches that have suspended. Parking checks
        # them all.
        self.waits: dict[UUID, int] = {}
        self.parked_because = ""
        self.on_hold: list[Callable[[], None]] = [attempt.store_heard]
        self._sleepers: list[_Sleeper] = []
        self._parks_because: str | None = None
        self._idle_since: float | None = None
        self._must_store_hold = self._shows_waiting = False

    @property
    def is_at_work(self) -> bool:
        return self.branches.working > 0 and not self.slot.is_awaited

    def wait(self, request: Request, *, is_in_tool: bool) -> Request:
        """The request, once it is decided or edited."""
        self.waits[request.pk] = request.version
        with self._asleep(_Sleeper(is_in_tool, request.pk)) as sleeper:
            while True:
                self._sleep(sleeper)
                if not needs_people(request := self._attempt.look_at(request)):
                    break
                self.waits[request.pk] = request.version
                with self.branches.lock:
                    self._follow_branches()
            self._shows_waiting = False
        del self.waits[request.pk]
        return request

    def sit_out(self, seconds: float = math.inf) -> bool:
        """Wait in place for a model, or with no time for the end of a pause.

        False if the run should be queued instead: that would repeat nothing, or it cannot be held.
        """
        has_others_at_work = seconds < math.inf and self.branches.working > 1
        if not (self._room.size and (has_others_at_work or self._attempt.is_in_tool)):
            return False
        try:
            with self._asleep(_Sleeper(True, until=time.monotonic() + seconds)) as sleeper:
                self._sleep(sleeper)
        except Suspend:
            return False
        return True

    def start_branch(self, parent: object) -> None:
        """A Workflow may start a task when its earlier ones already wait."""
        with self.branches.lock:
            self.branches.fork(parent)
            showed_waiting, self._shows_waiting = self._shows_waiting, False
        try:
            self._take_slot()
            if showed_waiting:
                self._attempt.store(holding.go_on, self._attempt.lease)
        except BaseException:
            self.branches.join(parent)
            raise

    def park_for(self, requests: Iterable[Request]) -> None:
        """Have the run park for these, though no branch has come to wait for them."""
        self.waits.update({request.pk: request.version for request in requests})

    def poke(self, request_id: UUID | None = None) -> None:
        """Have the branch that waits for this request, or every branch, look at the database."""
        for sleeper in self._sleepers.copy():
            if request_id in (None, sleeper.request_id):
                sleeper.poke()

    def rouse(self) -> None:
        """Have every branch see whether the run must park."""
        for sleeper in self._sleepers.copy():
            sleeper.alarm.set()

    def awaited(self) -> dict[UUID, int]:
        waits, asleep = self.waits.copy(), (each.request_id for each in self._sleepers.copy())
        return {request_id: waits[request_id] for request_id in asleep if request_id in waits}

    def follow_pause(self, *, is_paused: bool) -> None:
        """A paused agent's run parks if that repeats nothing. Otherwise it goes on when the pause ends."""
        sleepers = self._sleepers.copy()
        if not is_paused:
            for sleeper in sleepers:
                if sleeper.request_id is None and sleeper.until == math.inf:
                    sleeper.poke()
        elif self._idle_since is not None and not any(sleeper.is_in_tool for sleeper in sleepers):
            self._park("")

    @property
    def is_waiting(self) -> bool:
        return bool(self._sleepers)

    @contextmanager
    def _asleep(self, sleeper: _Sleeper) -> Iterator[_Sleeper]:
        attempt = self._attempt
        if not attempt.host.is_parallel:
            # Later branches can start only when this one has left the thread.
            raise Suspend
        if self._room.size:
            if attempt.connections.is_in_transaction():
                self.parked_because = _IN_TRANSACTION
                raise Suspend
            sleeper.connections = attempt.connections.release(is_in_tool=sleeper.is_in_tool)
        with self.branches.lock:
            self._sleepers.append(sleeper)
            self.branches.stop()
        try:
            yield sleeper
        finally:
            with self.branches.lock:
                self._sleepers.remove(sleeper)
                attempt.progressed_at = time.monotonic()
                self.branches.go_on()
        self._take_slot()

    def _take_slot(self) -> None:
        with self.branches.lock:
            if not self.branches.is_idle:
                self.slot.ask()
        if self.slot.is_awaited:
            self.slot.wait(may_have_locks=self._attempt.is_in_tool)
            self._attempt.progressed_at = time.monotonic()
            if self._attempt.host.draining:
                raise Drain

    def _sleep(self, sleeper: _Sleeper) -> None:
        """Until it is poked, or its time is up."""
        attempt = self._attempt
        while True:
            sleeper.alarm.clear()
            with self.branches.lock:
                must_leave = attempt.is_doomed or attempt.host.draining
                if not must_leave and (sleeper.is_poked or time.monotonic() >= sleeper.until):
                    sleeper.is_poked = False
                    return
                if must_leave or self._parks_because is not None or time.monotonic() >= self._park_at():
                    self.parked_because = self.parked_because or self._parks_because or ""
                    raise Suspend
                must_store, self._must_store_hold = self._must_store_hold, False
                self._shows_waiting |= must_store
                waits, wake_at = self.waits.copy(), min(sleeper.until, self._park_at())
            if must_store:
                self._store_hold(waits)
            else:
                sleeper.alarm.wait(min(wake_at - time.monotonic(), threading.TIMEOUT_MAX))

    def _park_at(self) -> float:
        if self._idle_since is None or any(sleeper.is_in_tool for sleeper in self._sleepers):
            return math.inf
        return self._idle_since + self._room.gate_seconds

    def _store_hold(self, waits: dict[UUID, int]) -> None:
        for request_id in self._attempt.store(holding.hold, self._attempt.lease, waits):
            self.poke(request_id)
        for callback in self.on_hold:
            callback()

    def _follow_branches(self) -> None:
        if not (self.branches.is_idle and self._sleepers):
            if self._idle_since is not None:
                self._room.leave(self._park)
            self._idle_since, self._parks_because, self._must_store_hold = None, None, False
        elif self._attempt.interruptions or not self._room.size:
            # A branch that has suspended would not hear its decision while the others are held.
            self._park("")
        else:
            self._idle_since = self._idle_since or time.monotonic()
            self.slot.give_up()
            self._must_store_hold = all(sleeper.request_id for sleeper in self._sleepers)
            weight = math.ceil(len(self._sleepers) / PARALLEL_BRANCHES)
            kept = sum(sleeper.connections for sleeper in self._sleepers)
            self._room.admit(
                self._park, weight, kept, is_in_tool=any(each.is_in_tool for each in self._sleepers)
            )
            self._sleepers[-1].alarm.set()

    def _park(self, because: str) -> None:
        """Takes no lock, as other runs call it."""
        self._parks_because = because
        self.rouse()
