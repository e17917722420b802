"""Runs API calls and the inbox on small pools of threads, with Django's ASGI handler reading and replying.

An empty call takes 0.6 ms of CPU this way, and 1.9 ms through the handler as it comes, which starts a thread
and switches to it five times. asgiref's WSGI adapter takes 1.1 ms and a2wsgi 1.3 ms. Both lose a chunked
body, and give a thread to each stream, which a2wsgi keeps after the client has left.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http import HttpResponseBase

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Application = Callable[[Any, Receive, Send], Awaitable[None]]

_THREADS = 8
_INBOX = ("/", "/requests/rows/", "/requests/count/")
_PAGE_STREAM = re.compile(r"/runs/[^/]+/events/")


def with_threads(pages: Application, api: Application) -> Application:
    """Answer the inbox. Pass /api/ and the pages' decisions and streams to `api`, all else to `pages`."""
    # The inbox has its own threads, so that slow searches hold up no decision.
    inbox = PooledHandler("inbox")

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        is_decision = method == "POST" and path.endswith("/decide/")
        if path.startswith("/api/") or is_decision or _PAGE_STREAM.fullmatch(path):
            await api(scope, receive, send)
        elif method == "GET" and path in _INBOX:
            await inbox(scope, receive, send)
        else:
            await pages(scope, receive, send)

    return application


async def until_disconnected(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Cancel the work if the client leaves before it ends."""
    async with asyncio.TaskGroup() as tasks:
        working, leaving = tasks.create_task(work), tasks.create_task(_wait_for_disconnect(receive))
        working.add_done_callback(lambda _: leaving.cancel())
        leaving.add_done_callback(lambda _: working.cancel())


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class PooledHandler(ASGIHandler):
    """Runs the middleware and the view in one switch of thread. A stream then holds no thread of the pool."""

    # A reply that is in memory already goes in one write.
    chunk_size = 2**24

    def __init__(self, name: str) -> None:
        self.load_middleware(is_async=False)
        self._threads = ThreadPoolExecutor(_THREADS, name)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(RequestAborted), await self.read_body(receive) as body:
            response = await self.respond(ASGIRequest(scope, body))
            if response.streaming:
                await self._stream(response, receive, send)
            else:
                await self.send_response(response, send)

    async def respond(self, request: ASGIRequest) -> HttpResponseBase:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._respond, request)

    def _respond(self, request: ASGIRequest) -> HttpResponseBase:
        # These signals make Django check this thread's database connection, and release it.
        signals.request_started.send(type(self), scope=request.scope)
        try:
            return self.get_response(request)
        finally:
            signals.request_finished.send(type(self))

    async def _stream(self, response: HttpResponseBase, receive: Receive, send: Send) -> None:
        """Send until the stream ends or the client leaves. Its queries get a thread of their own."""
        async with ThreadSensitiveContext():
            try:
                await until_disconnected(self.send_response(response, send), receive)
            finally:
                await sync_to_async(response.close)()
