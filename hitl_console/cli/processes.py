"""Running child processes as one unit: if any dies, all stop."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, Self

from django.core.management import CommandError

_POLL_SECONDS = 0.05


class Stopped(Exception):
    """Ctrl-C or SIGTERM."""


class Child(Protocol):
    def poll(self) -> int | None: ...
    def terminate(self) -> None: ...
    def kill(self) -> None: ...


class Processes:
    def __init__(self) -> None:
        self._children: dict[str, tuple[Child, Path | None]] = {}
        self._guards: list[subprocess.Popen[bytes]] = []
        self._signals = 0

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._count_signal)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        """Stop the children in reverse order.

        The worker lets started actions finish, unless signalled again.
        """
        signals = max(self._signals, 1)
        for name, (child, _log) in reversed(self._children.items()):
            child.terminate()
            began, told = time.monotonic(), False
            while child.poll() is None:
                if self._signals > signals:
                    child.kill()
                elif time.monotonic() - began > 5 and not told:
                    print(
                        f"Waiting for the {name} to finish what it started. Ctrl-C again to kill it.",
                        flush=True,
                    )
                    told = True
                time.sleep(_POLL_SECONDS)
        for guard in self._guards:
            with guard:
                guard.kill()
        return kind is Stopped

    def start(
        self,
        name: str,
        command: list[str],
        env: dict[str, str],
        log: Path | None = None,
        fds: Sequence[int] = (),
    ) -> None:
        with open(log or os.devnull, "wb") as file:  # noqa: PTH123
            output = file if log else None
            # A session of its own, so that Ctrl-C reaches only us and we stop the children in order.
            child = subprocess.Popen(
                command,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=fds,
                start_new_session=True,
            )
        self._children[name] = (child, log)
        # No child may outlive us, even if we are killed. So a shell waits for our pipe to close.
        script = f"read line; kill {child.pid}"
        self._guards.append(
            subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True)
        )

    def adopt(self, name: str, child: Child) -> None:
        self._children[name] = (child, None)

    def watch(self, until: Callable[[], object] = lambda: False) -> None:
        while not until():
            if self._signals:
                raise Stopped
            for name, (child, log) in self._children.items():
                if (code := child.poll()) is not None:
                    how = (
                        f"was killed by {signal.Signals(-code).name}"
                        if code < 0
                        else f"exited with code {code}"
                    )
                    why = f"It said: {log.read_text()[-1000:]}" if log else "Anything it said is above."
                    raise CommandError(f"The {name} {how}, so everything was stopped. {why}")
            time.sleep(_POLL_SECONDS)

    def _count_signal(self, *_: object) -> None:
        self._signals += 1


def own_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "hitl_console", *arguments]


def require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise CommandError(
            f"Cannot listen on port {port} of {host}: {cause}. Stop what uses it, or pick another --port."
        ) from None


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
