"""A call, its result and the end of its turn come to different processes. A private file joins them."""

# Importing pathlib would take time from every call.
# ruff: noqa: PTH103, PTH105, PTH108, PTH111, PTH117, PTH118, PTH123

import json
import os
import time
from contextlib import suppress
from typing import NamedTuple

from .hosts import Json

_KEPT_SECONDS = 7 * 86_400
_PRIME = 2**130 - 5


class OpenCall(NamedTuple):
    call_id: str
    tool: str
    request_id: str
    subagent: str
    # Codex's, and its size when the call was made.
    transcript: str
    offset: int
    # The key and the body with which it was asked for, until its request is known.
    asking: Json | None = None
    # The rest is set when the host is told to run it.
    allowed_at: float = 0
    digest: str = ""
    remark: str = ""
    # The latest word on how it ended, as the body of a report, and whether the console has that.
    report: Json | None = None
    is_reported: bool = False
    # True for a patch that came as a command, until Codex has asked about it again.
    is_typed: bool = False


class Session:
    def __init__(self, host: str, session: str) -> None:
        base = os.environ.get("XDG_STATE_HOME", "")
        base = base if os.path.isabs(base) else os.path.expanduser("~/.local/state")
        self._folder, self._prefix = os.path.join(base, "hitl-client", "hook"), _name(host, session)

    def keep(self, call: OpenCall) -> None:
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        # Another hook may read it at any time.
        path = self._path(call)
        with open(
            f"{path}.{os.getpid()}", "w", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            json.dump(call._asdict(), file)
        os.replace(file.name, path)

    def forget(self, call: OpenCall) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path(call))

    def calls(self) -> list[OpenCall]:
        """Also removes the old files of sessions whose end never came."""
        calls = []
        with suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            for entry in entries:
                with suppress(OSError, ValueError, TypeError):
                    if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                        os.unlink(entry.path)
                    elif entry.name.startswith(self._prefix) and entry.name.endswith(".json"):
                        with open(entry.path, "rb") as file:
                            calls.append(OpenCall(**json.load(file)))
        return sorted(calls, key=lambda call: call.allowed_at)

    def _path(self, call: OpenCall) -> str:
        return os.path.join(self._folder, f"{self._prefix}-{_name(call.call_id, call.tool)}.json")


def _name(*parts: str) -> str:
    """Short, and distinct for distinct ids. hashlib would load OpenSSL before every call."""
    return f"{int.from_bytes(ascii(parts).encode()) % _PRIME:033x}"
