"""Passing lines between the client, on our standard streams, and the server, which we start.

One thread reads each side. `holding.py` has the calls that wait for people.
"""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

from ...connection import Json, after
from . import messages, remarks
from .actions import Actions
from .approvals import Action, Approvals, Call
from .holding import Holding
from .server import Server
from .threads import in_background
from .tools import Tools, listed_in

logger = logging.getLogger(__name__)
# Common clients give up on a call after 60 seconds.
HOLD_SECONDS = 45
_GRACE_SECONDS = 5
# A client that cancels for this reason still wants the call, and may make it again.
_TIMEOUT = re.compile(r"time[d -]*out", re.IGNORECASE)


class _Output:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def send(self, line: bytes) -> bool:
        """False if the other end has gone. The thread that reads from it then ends the relay."""
        with self._lock, suppress(OSError, ValueError):
            self._stream.write(line)
            self._stream.flush()
            return True
        return False

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._stream.close()


class Relay:
    def __init__(
        self, server: Server, approvals: Approvals, hold: float | None, passed: Collection[str]
    ) -> None:
        self._processes, self._approvals, self._passed = server, approvals, passed
        assert server.process.stdin is not None
        # Our own file objects: Python cannot shut down while a thread holds the lock of sys.stdin or stdout.
        self._client = _Output(os.fdopen(sys.stdout.fileno(), "wb", closefd=False))
        self._server = _Output(server.process.stdin)
        self._tools, self._actions = Tools(self._server.send), Actions(approvals.report)
        self._holding = Holding(
            approvals, self._tools, HOLD_SECONDS if hold is None else hold, self._send, self._refuse
        )
        # Whoever sets the hold has fitted it to the client's timeout.
        self._client_waits_or_tells = hold is not None
        self._listings: set[str] = set()

    def run(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: in_background(self._shut_down, 0))
        in_background(self._read_client)
        reader = in_background(self._read_server)
        status = self._processes.process.wait()
        in_background(self._stop_sending)
        # That may have been only a launcher. The output stays open until the server itself has ended.
        self._processes.terminate()
        reader.join(_GRACE_SECONDS)
        self._processes.kill()
        self._holding.close()
        self._approvals.errands.wait(after(_GRACE_SECONDS))
        return status if status >= 0 else 128 - status

    def _read_client(self) -> None:
        try:
            for line in os.fdopen(sys.stdin.fileno(), "rb", closefd=False):
                # Some servers end a line at a lone return too. In JSON it can only be white space.
                if text := line.replace(b"\r", b" ").strip():
                    self._from_client(text + b"\n")
        finally:
            self._shut_down(_GRACE_SECONDS)

    def _from_client(self, line: bytes) -> None:
        try:
            message = messages.parse(line)
        except ValueError as error:
            return self._answer(messages.error(None, messages.PARSE_ERROR, f"This was not sent on: {error}."))
        if isinstance(message, list) and any(map(messages.is_call, message)):
            text = "A batch cannot wait for approval. Send each tool call on its own."
            requests = [each for each in map(messages.part, message) if "id" in each and "method" in each]
            return self._answer(
                [messages.error(each["id"], messages.INVALID_REQUEST, text) for each in requests]
            )
        if messages.is_call(message):
            return self._on_call(line, message)
        # A batch goes on whole. A server ignores the cancellation of a call that it never had.
        is_ours = [self._take(each) for each in messages.each_in(message)]
        if isinstance(message, list) or not any(is_ours):
            self._server.send(line)
        return None

    def _take(self, message: Json) -> bool:
        """Note a message that is no tool call. True if it is not for the server."""
        method, params = message.get("method"), messages.part(message, "params")
        if method == "notifications/cancelled":
            for_good = not _TIMEOUT.search(str(params.get("reason")))
            return self._holding.cancel(messages.key_of(params.get("requestId")), for_good=for_good)
        if method == "tools/list":
            self._listings.add(messages.key_of(message.get("id")))
        elif method == "server/discover":
            self._client_waits_or_tells = True
        elif method == "initialize" and not self._client_waits_or_tells:
            # Version 1 of Python's SDK times out without a word. Version 2 has the same name, but discovers.
            self._holding.doubts_client = messages.part(params, "clientInfo").get("name") == "mcp"
        self._actions.see_request(message)
        return False

    def _on_call(self, line: bytes, message: Json) -> None:
        params = messages.part(message, "params")
        if message.get("id") is None:
            logger.warning("A tool call with no id was dropped, as nobody waits for it.")
        elif not isinstance(params.get("name"), str) or not isinstance(params.get("arguments"), dict | None):
            text = "A tool call needs a name, and its arguments as an object."
            self._answer(messages.error(message["id"], messages.INVALID_PARAMS, text))
        elif params["name"] in self._passed:
            self._server.send(line)
        elif action := self._actions.continued_by(call := Call(line, message)):
            self._send(call, action)
        elif not self._holding.add(call):
            self._answer(messages.error(message["id"], messages.INVALID_REQUEST, "This id is in use."))

    def _send(self, call: Call, action: Action) -> bool:
        self._actions.expect(call, action)
        return self._server.send(action.line_for(call))

    def _refuse(self, call: Call, text: str) -> None:
        self._answer(messages.refusal(call.message, text))

    def _read_server(self) -> None:
        assert self._processes.process.stdout is not None
        for line in self._processes.process.stdout:
            message = messages.parse_leniently(line)
            if "method" in messages.part(message) or not self._tools.take_own(messages.part(message)):
                changes = [self._see(each) for each in messages.each_in(message)]
                self._client.send(messages.line_of(message) if any(changes) else line)

    def _see(self, message: Json) -> bool:
        """Note a message of the server's. True if that changed it."""
        if "method" in message:
            if message["method"] == "notifications/tools/list_changed":
                self._tools.forget()
            return False
        if (key := messages.key_of(message.get("id"))) in self._listings:
            self._listings.discard(key)
            self._tools.learn(message)
            held = (tool for tool in listed_in(message) if tool.get("name") not in self._passed)
            return sum(map(remarks.make_room, held)) > 0
        return self._actions.see_reply(message)

    def _answer(self, message: Any) -> None:
        self._client.send(messages.line_of(message))

    def _stop_sending(self) -> None:
        self._holding.close()
        self._server.close()

    def _shut_down(self, patience: float) -> None:
        """End the server as a client would: close its input, then ask it to stop, then kill it."""
        # In the background, as a server that no longer reads can block both.
        in_background(self._stop_sending)
        for seconds, end in ((patience, self._processes.terminate), (_GRACE_SECONDS, self._processes.kill)):
            try:
                self._processes.process.wait(seconds)
            except subprocess.TimeoutExpired:
                end()
