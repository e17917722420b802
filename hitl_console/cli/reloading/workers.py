"""The workers that the spare process forks, as `up` sees them."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe

from hitl_console.cli.processes import Processes
from hitl_console.worker.link import AtStep, Load, Serve, Stop


class Spare:
    def __init__(self, children: Processes, env: dict[str, str]) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__package__}.spare", str(theirs.fileno())]
            children.start("spare worker", command, env, fds=[theirs.fileno()])

    def fork(self, order: Load) -> "Worker":
        """Does not wait, even if the spare is still importing."""
        worker = Worker(order)
        with worker.far_end:
            socket.send_fds(self._requests, [b"."], [worker.far_end.fileno()])
        return worker


class Worker:
    def __init__(self, order: Load) -> None:
        self._connection, self.far_end = Pipe()
        self._pid = 0
        self.order = order
        self.has_ended = False
        # Its name in the database, once it takes runs.
        self.name = ""
        self.agents: frozenset[str] = frozenset()
        self.step, self._step_began = "", time.monotonic()
        self._slow_steps: set[str] = set()
        self._send(order)

    def turns_slow(self, seconds: float) -> bool:
        """True once for each step that takes this long."""
        if not self.step or self.step in self._slow_steps or time.monotonic() - self._step_began < seconds:
            return False
        self._slow_steps.add(self.step)
        return True

    def reports(self) -> Iterator[object]:
        """Those that have arrived."""
        try:
            while not self.has_ended and self._connection.poll():
                match report := self._connection.recv():
                    case int():
                        self._pid = report
                    case AtStep():
                        self.step, self._step_began = report.name, time.monotonic()
                    case _:
                        yield report
        except (EOFError, OSError):
            self._close()

    def serve(self, agents: frozenset[str]) -> None:
        self.agents = agents
        self._send(Serve(agents))

    def stop(self) -> None:
        self._send(Stop())

    def kill(self) -> None:
        """With the processes that it has started. One that is not yet forked ends itself."""
        list(self.reports())
        if self._pid and not self.has_ended:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        self._close()

    def _close(self) -> None:
        self.has_ended = True
        self._connection.close()

    def _send(self, order: object) -> None:
        with suppress(OSError):
            self._connection.send(order)
