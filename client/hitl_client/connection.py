"""Sending one call to the console, and riding out its outages.

An exchange is a generator that yields the calls and pauses it needs. So it is written once, and `Client`,
`AsyncClient` and the commands differ only in how they carry those out.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from .errors import ConsoleError, Unreachable

SHORTEST_PAUSE = 0.1
REPLY_SECONDS = 15
_TRY_AGAIN = (408, 429, 500, 502, 503, 504)
_T = TypeVar("_T")
Json = dict[str, Any]


class Outgoing(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    content: bytes | None
    read_seconds: float


class Reply(NamedTuple):
    status: int
    retry_after: str
    content: bytes


class NoReply(Exception):
    """The network failed. It is raised from the HTTP library's own error."""


# Yields a call to send or seconds to pause.
Exchange = Generator[Outgoing | float, Any, _T]


class Connection:
    # While a fake console is open, every connection in the process goes to this address with this token.
    diverted_to: tuple[str, str] | None = None
    logs_outages = True

    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        url = (url or os.environ.get("HITL_BASE_URL") or "http://127.0.0.1:8000").strip()
        token = (token or os.environ.get("HITL_TOKEN", "")).strip()
        if not url.startswith(("http://", "https://")):
            raise ValueError("The console's address must start with http:// or https://.")
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(
                "Pass `token` or set HITL_TOKEN to what `hitl-console token create NAME` prints."
            )
        self._own, self._patience = (url.rstrip("/").removesuffix("/api/v1"), token), patience

    @property
    def url(self) -> str:
        return (self.diverted_to or self._own)[0]

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        key: str = "",
        wait: float = 0,
        deadline: float = math.inf,
        under: str = "/requests",
    ) -> Exchange[Json]:
        """Send until the console answers. Every call made here is safe to repeat."""
        give_up, pause = None, SHORTEST_PAUSE
        while True:
            wait, asked_pause = max(0, min(wait, deadline - time.monotonic())), 0
            request = self._request(method, under + path, body, key, wait)
            try:
                reply = yield request
            except NoReply as error:
                trouble = f"{type(error.__cause__).__name__}: {error.__cause__}"
            else:
                if reply.status not in _TRY_AGAIN:
                    return _content(request, reply)
                trouble = f"HTTP {reply.status}"
                if reply.retry_after.isdecimal():
                    asked_pause = int(reply.retry_after)
            if give_up is None:
                give_up = min(deadline, after(self._patience))
                if self.logs_outages:
                    _warn_of_outage(self.url, trouble)
            if time.monotonic() + asked_pause >= give_up:
                raise Unreachable(f"The console at {self.url} did not answer ({trouble}).", "unreachable")
            yield max(0, min(max(pause, asked_pause), give_up - time.monotonic()))
            pause = min(pause * 2, 2)

    def _request(self, method: str, path: str, body: Json | None, key: str, wait: float) -> Outgoing:
        url, token = self.diverted_to or self._own
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return Outgoing(
            method,
            f"{url}/api/v1{path}" + (f"?wait={wait:.3f}" if wait else ""),
            headers | _trace_headers() | ({"Idempotency-Key": key} if key else {}),
            None if body is None else _encoded(body),
            wait + REPLY_SECONDS,
        )


def drive(exchange: Exchange[_T], send: Callable[[Outgoing], Reply]) -> _T:
    """Run an exchange in this thread."""
    try:
        need = next(exchange)
        while True:
            try:
                reply = _meet(need, send)
            except (NoReply, KeyboardInterrupt, SystemExit) as error:
                need = exchange.throw(error)
            else:
                need = exchange.send(reply)
    except StopIteration as end:
        return end.value


def after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _meet(need: Outgoing | float, send: Callable[[Outgoing], Reply]) -> Reply | None:
    if isinstance(need, Outgoing):
        return send(need)
    time.sleep(need)
    return None


def _trace_headers() -> dict[str, str]:
    """The current span's `traceparent`. A program that has not imported OpenTelemetry has none."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers


def _warn_of_outage(url: str, trouble: str) -> None:
    import logging  # here, as the hook starts for every tool call

    logging.getLogger(__name__).warning("The console at %s is not answering (%s).", url, trouble)


def _encoded(body: Json) -> bytes:
    # The error handler spells a lone surrogate as JSON does, for the console to name.
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _content(request: Outgoing, reply: Reply) -> Json:
    if reply.status == 204 and request.url.endswith("/sessions/end"):
        return {}
    try:
        body = json.loads(reply.content)
    except ValueError:
        body = None
    if isinstance(body, dict) and 200 <= reply.status < 300 and "execution" in body:
        return body
    if isinstance(body, dict) and "code" in body and "detail" in body:
        refusal = ConsoleError(body["detail"], body["code"])
        refusal._fields = body.get("fields") or {}
        raise refusal
    message = f"{request.url} gave HTTP {reply.status}, not a reply of HITL Console. Check the address."
    raise ConsoleError(message, "unexpected_reply")
