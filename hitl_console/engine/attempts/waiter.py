"""The one wait function: read the database, linger, read again, then suspend."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Protocol
from uuid import UUID

from hitl_console.base import clock
from hitl_console.core import runs
from hitl_console.core.locks import Lease
from hitl_console.core.models import Request
from hitl_console.engine.attempts.host import Host
from hitl_console.engine.exceptions import Interruption, Suspend

# A held run reads the database this often, in case a hint was lost.
_REREAD_SECONDS = 2.0
PARALLEL_BRANCHES = 8


def needs_people(request: Request) -> bool:
    """Whether to wait. The worker must first check an edit or a proposal that is new."""
    return request.is_pending and not (request.stale or request.is_being_checked)


class _Attempt(Protocol):
    host: Host
    lease: Lease
    interruptions: list[Interruption]
    progressed_at: float

    @property
    def is_doomed(self) -> bool: ...
    def reread(self, request: Request) -> Request: ...
    def store(self, service: Callable[..., Any], *args: Any) -> Any: ...


class Waiter:
    """Waits for decisions on behalf of an attempt's parallel branches.

    They hold together, and the run parks only when none is working.
    """

    def __init__(self, attempt: _Attempt) -> None:
        self._attempt = attempt
        self._changed = threading.Condition()
        self._pokes = 0
        self._hold_until = 0.0
        self._forks: dict[str, int] = {}
        self._queued = 0
        self.working = 1
        self.spare_threads = threading.Semaphore(PARALLEL_BRANCHES - 1)
        # The version of each request waited for, including by branches that have suspended. Parking checks
        # them all.
        self.waits: dict[UUID, int] = {}

    def poke(self) -> None:
        with self._changed:
            self._pokes += 1
            self._changed.notify_all()

    def wait(self, request: Request) -> Request:
        """The request, once it is decided or edited."""
        attempt, host = self._attempt, self._attempt.host
        age = (clock.now() - request.created_at).total_seconds()
        with self._changed:
            self.waits[request.pk] = request.version
            if host.hold_seconds > max(age, 0) and host.take_hold_slot(self):
                self._hold_until = max(self._hold_until, time.monotonic() + host.hold_seconds - max(age, 0))
            self._stop_working()
        try:
            while True:
                pokes = self._pokes
                request = attempt.reread(request)
                if not needs_people(request):
                    break
                self._linger(pokes)
        finally:
            with self._changed:
                attempt.progressed_at = time.monotonic()
                self.working += 1
        with self._changed:
            del self.waits[request.pk]
            if not self.waits:
                self._hold_until = 0
                host.free_hold_slot(self)
        return request

    def park_for(self, requests: Iterable[Request]) -> None:
        """Have the run park for these, though no branch has come to wait for them."""
        with self._changed:
            self.waits.update({request.pk: request.version for request in requests})

    def branch_started(self, fork: str, count: int = 1) -> None:
        """Count new working branches.

        The first one replaces the thread that started it, which now only waits.
        """
        with self._changed:
            active = self._forks.get(fork, 0)
            self._forks[fork] = active + count
            self.working += count if active else count - 1

    def branch_ended(self, fork: str) -> None:
        with self._changed:
            self._forks[fork] -= 1
            if self._forks[fork]:
                self._stop_working()

    def note_queued(self, count: int) -> None:
        """Count branches that need a thread. Those that wait suspend to make room, so that all get to ask."""
        with self._changed:
            self._queued += count
            if count > 0:
                self.poke()

    def _linger(self, pokes: int) -> None:
        attempt = self._attempt
        # Once one branch has suspended, park without holding: it would not hear its decision while the others
        # hold.
        remaining = 0 if attempt.interruptions else self._hold_until - time.monotonic()
        if (
            attempt.is_doomed
            or attempt.host.draining
            or self._queued
            or (not self.working and remaining <= 0)
        ):
            raise Suspend
        timeout = _REREAD_SECONDS
        if not self.working:
            attempt.store(runs.hold, attempt.lease, self.waits.copy())
            timeout = min(timeout, remaining)
        with self._changed:
            self._changed.wait_for(lambda: self._pokes != pokes, timeout)

    def _stop_working(self) -> None:
        self.working -= 1
        if not self.working:
            self.poke()
