"""Sharing a worker's slots among its agents."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from hitl_console.engine.attempts.attempt import Attempt

_CLAIMING = ""


class Slots:
    """A tool cannot be interrupted, so up to a quarter of the slots stay free for agents that have none."""

    def __init__(self, count: int, agents: Collection[str], held: Callable[[], list[str]] = list) -> None:
        """`held` names the agent of each run that only waits for people. Such a run is no slow tool."""
        self._count, self._agents, self._held = count, agents, held
        self._lock = threading.RLock()
        self._users: Counter[str] = Counter()

    @property
    def busy(self) -> int:
        with self._lock:
            return self._users.total()

    @property
    def free(self) -> int:
        return self._count - self.busy

    def open_to(self) -> list[str]:
        """The agents that may have one more slot."""
        with self._lock:
            working = self._users - Counter(self._held())
            idle = [agent for agent in self._agents if not working[agent]]
            # One of the idle agents may be the one that gets this slot.
            others = min(len(idle), len(self._agents) - 1)
            if self.free > min(others, max(1, self._count // 4)):
                return list(self._agents)
            # A claim that is under way may be about to give one of these agents its slot.
            return [] if self._users[_CLAIMING] else idle

    @contextmanager
    def taken(self, claim: Callable[[list[str]], Attempt | None]) -> Iterator[Attempt | None]:
        """Keep a slot for the attempt that `claim` gets for one of the agents that may have it."""
        with self._lock:
            agents, user = self.open_to(), _CLAIMING
            self._users[user] += 1
        try:
            if attempt := claim(agents) if agents else None:
                with self._lock:
                    user = attempt.run.agent
                    self._users.update({_CLAIMING: -1, user: 1})
            yield attempt
        finally:
            with self._lock:
                self._users[user] -= 1
