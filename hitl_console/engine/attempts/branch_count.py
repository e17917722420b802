"""How many of an attempt's parallel branches are at work."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PARALLEL_BRANCHES = 8


class BranchCount:
    """A branch that waits for a person does not count, so another may start in its place."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called with `lock` held."""
        self.lock = threading.Condition()
        self.working = 1
        self._on_change = on_change
        self._expected = 0
        self._forks: Counter[object] = Counter()

    @property
    def is_idle(self) -> bool:
        # Below 0 if a tool's own threads wait, as nothing counted them.
        return self.working <= 0 and not self._expected

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """The attempt is not idle meanwhile, as more branches are about to start."""
        with self.lock:
            self._expected += 1
        try:
            yield
        finally:
            with self.lock:
                self._expected -= 1
                self._changed()

    def fork(self, parent: object) -> None:
        """Wait for room for one more of this parent's branches. The first takes the parent's own place."""
        with self.lock, self.expecting():
            self.lock.wait_for(lambda: not self._forks[parent] or self.working < PARALLEL_BRANCHES)
            self.working += bool(self._forks[parent])
            self._forks[parent] += 1

    def join(self, parent: object) -> None:
        with self.lock:
            self._forks[parent] -= 1
            if self._forks[parent]:
                self.working -= 1
            else:
                del self._forks[parent]
            self._changed()

    def stop(self) -> None:
        with self.lock:
            self.working -= 1
            self._changed()

    def go_on(self) -> None:
        with self.lock, self.expecting():
            self.lock.wait_for(lambda: self.working < PARALLEL_BRANCHES)
            self.working += 1

    def _changed(self) -> None:
        self.lock.notify_all()
        self._on_change()
