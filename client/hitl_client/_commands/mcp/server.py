"""The server's processes. A launcher such as npx may not pass a signal on, so they are ended as a group."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

# Leads the group, and kills it when its input ends. That happens even if the gateway itself is killed.
_KEEPER = ["/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0"]


class Server:
    def __init__(self, command: list[str]) -> None:
        # The token would let the server read its own requests, and start or withdraw them.
        environment = {key: value for key, value in os.environ.items() if key != "HITL_TOKEN"}
        self._is_told_to_stop = False
        self._keeper: subprocess.Popen[bytes] | None = None
        if sys.platform != "win32":
            self._keeper = subprocess.Popen(
                _KEEPER, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={}, process_group=0
            )
        self.process = subprocess.Popen(
            [shutil.which(command[0]) or command[0], *command[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=self._keeper.pid if self._keeper else None,
        )

    def terminate(self) -> None:
        # Once, as many programs take a second signal as an order to drop everything.
        if not self._is_told_to_stop:
            self._is_told_to_stop = True
            self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(signal.SIGKILL if self._keeper else signal.SIGTERM)

    def _signal(self, number: int) -> None:
        # The keeper is never waited for, so no other group can have taken its id.
        with suppress(OSError):
            if self._keeper:
                os.killpg(self._keeper.pid, number)
            # It may have left the group, as a shell with job control does.
            if not self._keeper or os.getpgid(self.process.pid) != self._keeper.pid:
                self.process.send_signal(number)
