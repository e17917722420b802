"""Daphne, with a limit on bodies: by itself it reads any body in full before Django can refuse it."""

import gc
import json

from daphne import http_protocol
from daphne.endpoints import build_endpoint_description_strings
from daphne.server import Server

from hitl_console.base import limits

# Reading on for a while lets the client, still sending, get the refusal instead of a reset.
_DISCARDED_BYTES = 32 * limits.BODY_BYTES
_REFUSAL = json.dumps(
    {
        "type": "about:blank",
        "title": "Content Too Large",
        "status": 413,
        "code": "body_too_large",
        "fields": {},
        "detail": "The request's body is over the limit of 2 MiB.",
    }
).encode()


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


def serve(host: str, port: int) -> None:
    from hitl_console.asgi import application

    http_protocol.WebRequest = _LimitedRequest
    # What was imported lives for good, and scanning it again stalls every thread.
    gc.freeze()
    endpoints = build_endpoint_description_strings(host=host, port=port)
    Server(
        application, endpoints=[f"{endpoint}:backlog=1024" for endpoint in endpoints], server_name=""
    ).run()
