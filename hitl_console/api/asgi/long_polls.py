"""Long polls (`?wait=`) that do not occupy a thread while they wait.

Even an async Django view keeps a thread for as long as its request lasts. So the view replies at once, and
calls `keep_waiting` if there is nothing new yet. This handler then holds that reply back, and calls the
view again when the run or request changes or the time is up. Each call checks the token and access again.
"""

import asyncio
import re
from contextlib import suppress
from io import BytesIO
from uuid import UUID

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from hitl_console.api.asgi.thread_pool import PooledHandler, Receive, Scope, Send, until_disconnected
from hitl_console.api.asgi.watcher import Watcher
from hitl_console.api.common.inputs import LONGEST_WAIT_SECONDS

_POLLED_PATH = re.compile(r"/api/v1/(?:runs|requests)/([^/]+)")
_WAIT_KEY = "hitl_console.wait"
# When many polls arrive or wake at once, only this many call the view. The others wait without a thread.
_CONCURRENT_VIEW_CALLS = 4


def keep_waiting(request: HttpRequest, seconds: float) -> None:
    """Hold the view's reply back until something changes, or `seconds` have passed since the poll began."""
    request.META[_WAIT_KEY] = min(seconds, LONGEST_WAIT_SECONDS)


class LongPollHandler(PooledHandler):
    def __init__(self) -> None:
        super().__init__("api")
        self._watcher, self._view_slots = Watcher(), asyncio.Semaphore(_CONCURRENT_VIEW_CALLS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if row_id := _polled_id(scope):
            await until_disconnected(self._poll(scope, row_id, send), receive)
        else:
            await super().__call__(scope, receive, send)

    async def _poll(self, scope: Scope, row_id: UUID, send: Send) -> None:
        loop = asyncio.get_running_loop()
        started = loop.time()
        # Start watching before the first read, so that a change between the two is not missed.
        with self._watcher.watch(row_id) as changed:
            while True:
                async with self._view_slots:
                    changed.clear()
                    response = await self.respond(request := ASGIRequest(scope, BytesIO()))
                deadline = started + request.META.get(_WAIT_KEY, 0)
                if loop.time() >= deadline:
                    return await self.send_response(response, send)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()


def _polled_id(scope: Scope) -> UUID | None:
    if scope.get("method") == "GET" and b"wait=" in scope["query_string"]:
        with suppress(ValueError):
            return UUID(found[1]) if (found := _POLLED_PATH.fullmatch(scope["path"])) else None
    return None
