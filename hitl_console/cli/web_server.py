"""Runs Daphne with a limit on the size of request bodies, and on the time that it takes to stop.

By itself, Daphne reads a body of any size in full before Django gets the chance to refuse it. When it stops,
it drops every reply, but waits for the views however long they take.
"""

import asyncio
import gc
import os
import time
from typing import Any, NoReturn

from daphne import http_protocol
from daphne.server import Server
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import quoteStringArgument

from hitl_console.api.errors import handle_exception
from hitl_console.audit import sealing
from hitl_console.base import limits, stalls, storage
from hitl_console.core.tracing import process as tracing

# After refusing a body, read and discard up to this much of it. If we closed the connection at once, a client
# that is still sending would see a reset instead of the 413.
_DISCARDED_BYTES = 32 * limits.BODY_BYTES
_STOPPING_SECONDS = 2
_REFUSAL = handle_exception(HttpRequest(), RequestDataTooBig()).content


class _LimitedRequest(http_protocol.WebRequest):
    received = 0
    refused = False

    def gotLength(self, length: int | None) -> None:
        if length and length > limits.BODY_BYTES:
            self._refuse()
        super().gotLength(0 if self.refused else length)

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > _DISCARDED_BYTES:
            self.channel.transport.abortConnection()
        elif self.received > limits.BODY_BYTES or self.refused:
            self._refuse()
        else:
            super().handleContentChunk(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self.refused:
            self.channel.loseConnection()
        else:
            super().requestReceived(command, path, version)

    def _refuse(self) -> None:
        if not self.refused:
            self.refused = True
            self.requestHeaders.removeHeader(b"expect")
            self.channel.transport.write(
                b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\n"
                b"Content-Type: application/problem+json\r\n"
                b"Content-Length: %d\r\n\r\n%s" % (len(_REFUSAL), _REFUSAL)
            )


class _PromptServer(Server):
    def listen_success(self, port: Any) -> None:
        super().listen_success(port)
        self._port = port

    def kill_all_applications(self) -> "Deferred[None]":
        """Daphne calls this when it is told to stop, and closes all connections afterwards."""
        return Deferred.fromFuture(asyncio.ensure_future(self._finish_requests()))

    async def _finish_requests(self) -> None:
        if self.listening_addresses:
            self._port.stopListening()
        give_up = time.monotonic() + _STOPPING_SECONDS
        while True:
            # Also after the last reply, which is written to its socket only on the loop's next turn.
            was_busy = self._is_answering()
            await asyncio.sleep(0.05)
            if not was_busy or time.monotonic() > give_up:
                return

    def _is_answering(self) -> bool:
        return any(
            isinstance(protocol, _LimitedRequest) and "disconnected" not in details
            for protocol, details in self.connections.items()
        )


def serve(host: str, port: int) -> NoReturn:
    from hitl_console.asgi import application

    sealing.seal_in_background()
    stalls.watch_in_background()
    # Daphne has no setting for its request class. tests/test_library_internals.py checks that this works.
    http_protocol.WebRequest = _LimitedRequest
    # Objects created by imports are never freed. Exclude them from garbage collection, which pauses every
    # thread while it scans.
    gc.freeze()
    endpoint = f"tcp:port={port}:interface={quoteStringArgument(host.strip('[]'))}:backlog=1024"
    _PromptServer(application, endpoints=[endpoint], server_name="").run()
    storage.checkpoint()
    tracing.stop()
    # A normal exit would wait for the threads of unfinished views. The database rolls their work back.
    os._exit(0)
