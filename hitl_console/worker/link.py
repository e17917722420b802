"""What `up --reload` and its workers tell each other. Both ends are our own processes."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Lock, Thread

# Changes whenever a file is saved. None if there is no such file.
Stamp = tuple[int, ...] | None
# The step that all others are part of.
START = "The worker"


def stamp_of(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@dataclass(frozen=True)
class Load:
    """The first order to a worker."""

    # The agents that have good code in an older worker.
    good: frozenset[str]
    # The steps that another worker did not get past, each with what happened to it.
    skip: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Serve:
    """Take runs of these agents. Any later order has fewer."""

    agents: frozenset[str]


@dataclass(frozen=True)
class Stop:
    """Park the held runs, finish the started actions, and exit."""


@dataclass(frozen=True)
class AtStep:
    """The worker is now in this piece of the developer's code, or with no name in none."""

    name: str


@dataclass(frozen=True)
class Imported:
    file: Path
    stamp: Stamp


@dataclass(frozen=True)
class Failed:
    """The worker can load no agent at all."""

    error: str


@dataclass(frozen=True)
class Prepared:
    """The worker has loaded what it can, and waits for `Serve`."""

    agents: frozenset[str]
    # Those of them whose factory failed.
    faulty: frozenset[str]
    # The steps that failed, and the names that two agents have.
    broken: frozenset[str]
    errors: list[str]
    # Those of the packages that HITL_AGENTS names.
    folders: list[Path]


@dataclass(frozen=True)
class Ready:
    name: str


class Link:
    """The worker's end."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, Lock()
        self.order: Load = connection.recv()
        self.broken: set[str] = set()
        self._step = ""
        self.may_serve = Event()
        self._orders: SimpleQueue[frozenset[str] | None] = SimpleQueue()
        Thread(target=self._listen, name="link", daemon=True).start()

    def send(self, report: object) -> None:
        with self._lock, suppress(OSError):
            self._connection.send(report)

    def agents_to_serve(self) -> Iterator[frozenset[str]]:
        """Waits for each order, and ends when the worker must stop."""
        while (agents := self._orders.get()) is not None:
            yield agents

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Developers' code may hang, or end the process. `up` then knows what the next worker must skip."""
        outer, self._step = self._step, name
        self.send(AtStep(name))
        try:
            if name in self.order.skip:
                raise RuntimeError(self.order.skip[name])
            yield
        except BaseException:
            self.broken.add(name)
            raise
        finally:
            self._step = outer
            self.send(AtStep(outer))

    def _listen(self) -> None:
        # The connection closes if `up` is killed.
        with suppress(EOFError, OSError):
            while isinstance(order := self._connection.recv(), Serve):
                self._orders.put(order.agents)
                self.may_serve.set()
        if not self.may_serve.is_set():
            os.killpg(os.getpid(), signal.SIGKILL)
        self._orders.put(None)
