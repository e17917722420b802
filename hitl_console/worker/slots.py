"""Sharing a worker's slots among its agents, and between runs that wake and new work."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection

from hitl_console.engine.attempts import waiter
from hitl_console.engine.attempts.attempt import Attempt

_CLAIMING = ""
STUCK_SECONDS = 5.0


class Slots:
    """A tool cannot be interrupted, so up to a quarter of the slots stay free for agents that have none."""

    def __init__(self, count: int, agents: Collection[str]) -> None:
        self._count, self._agents = count, agents
        self._changed = threading.Condition()
        self._users: Counter[str] = Counter()
        # Held runs that have woken, oldest first.
        self._woken: list[Slot] = []
        # When one of them last got a slot.
        self._moved_at = -math.inf

    @property
    def busy(self) -> int:
        with self._changed:
            return self._users.total()

    @property
    def free(self) -> int:
        return self._count - self.busy

    def open_to(self) -> list[str]:
        """The agents that may have one more slot."""
        with self._changed:
            if self.free <= 0:
                return []
            idle = [agent for agent in self._agents if not self._users[agent]]
            # One of the idle agents may be the one that gets this slot.
            others = min(len(idle), len(self._agents) - 1)
            if self.free > min(others, max(1, self._count // 4)):
                return list(self._agents)
            # A claim that is under way may be about to give one of these agents its slot.
            return [] if self._users[_CLAIMING] else idle

    def fill(self, claim: Callable[[list[str]], Attempt | None]) -> tuple[Attempt, "Slot"] | None:
        """Wait for a free slot, and give it to what `claim` gets for one of the agents that may have it."""
        with self._changed:
            self._changed.wait_for(lambda: self.free > 0)
            agents = self.open_to()
            self._users[_CLAIMING] += 1
        attempt = None
        try:
            attempt = claim(agents) if agents else None
        finally:
            with self._changed:
                self._users.update([attempt.run.agent] if attempt else [])
                self._release(_CLAIMING)
        return (attempt, Slot(self, attempt.run.agent)) if attempt else None

    def stop_waiting(self) -> None:
        """For a worker that is stopping. Its woken runs need no slot to park."""
        with self._changed:
            for slot in self._woken.copy():
                self.give_up(slot)

    def ask(self, slot: "Slot") -> None:
        with self._changed:
            if not (slot.is_taken or slot.is_awaited):
                slot.settled.clear()
                self._woken.append(slot)
                self._serve_woken()

    def give_up(self, slot: "Slot") -> None:
        with self._changed:
            if slot.is_taken:
                slot.is_taken = False
                self._release(slot.agent)
            elif slot.is_awaited:
                self._woken.remove(slot)
                slot.settled.set()
        slot.was_given_up.set()

    def serve_if_stuck(self, slot: "Slot") -> None:
        """The runs in the slots may all be waiting for a lock that this run's tool took before it asked."""
        with self._changed:
            is_stuck = time.monotonic() - self._moved_at >= STUCK_SECONDS
            if slot.is_awaited and is_stuck and self.busy < 2 * self._count:
                self._serve(slot)

    def _release(self, user: str) -> None:
        self._users[user] -= 1
        self._serve_woken()
        self._changed.notify(max(self.free, 0))

    def _serve_woken(self) -> None:
        while self._woken and (agents := self.open_to()):
            if not (slot := next((each for each in self._woken if each.agent in agents), None)):
                return
            self._serve(slot)

    def _serve(self, slot: "Slot") -> None:
        self._woken.remove(slot)
        self._users[slot.agent] += 1
        self._moved_at, slot.is_taken = time.monotonic(), True
        slot.settled.set()


class Slot(waiter.Slot):
    def __init__(self, slots: Slots, agent: str) -> None:
        self._slots, self.agent = slots, agent
        self.is_taken = True
        self.settled, self.was_given_up = threading.Event(), threading.Event()
        self.settled.set()

    @property
    def is_awaited(self) -> bool:
        return not self.settled.is_set()

    def give_up(self) -> None:
        self._slots.give_up(self)

    def ask(self) -> None:
        self._slots.ask(self)

    def wait(self, *, may_have_locks: bool) -> None:
        while not self.settled.wait(STUCK_SECONDS if may_have_locks else None):
            self._slots.serve_if_stuck(self)
