"""The response that follows a run for as long as its client listens."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress

from django.core.handlers.asgi import ASGIRequest
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse

from hitl_console.accounts.actors import Actor
from hitl_console.base.errors import Problem
from hitl_console.core.models import Run
from hitl_console.core.runs import public
from hitl_console.streams import positions
from hitl_console.streams.events import Events
from hitl_console.streams.feed import feed, in_thread

logger = logging.getLogger(__name__)

_KEEP_ALIVE_SECONDS = 15
# No text is sent on a check of access that is older than this, even if nothing has cast doubt on it.
_TRUST_SECONDS = 15
_RETRY_SECONDS = 1
_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    # These keep proxies from compressing and buffering.
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}


def event_stream(
    request: HttpRequest,
    run: Run,
    *,
    actor: Actor,
    recheck: Callable[[], object],
    thread_id: str,
    run_id: str,
    after: str = "",
    seen: Mapping[str, str] | None = None,
) -> HttpResponseBase:
    """Answer with the run's events, until it ends or asks its requester. Check the actor's access first.

    `recheck` is called on another thread while the stream is open. It must authenticate the request anew,
    and raise a `Problem` if that may no longer read the run. `thread_id` and `run_id` are only echoed.

    `after` is an event's id, or the id of an interrupt that was just answered. `seen` has the text of each
    assistant message that the client holds, by id. It only keeps that text from being sent again.

    A message's id is the run's id and its number, and a third part if it may replace another. An event's id
    is a `Position`. An interrupt's id is its request's. The route must be served by a `PooledHandler`.
    """
    events = Events(positions.find(run, after, seen), thread_id=thread_id, run_id=run_id)
    headers = {**_HEADERS, "HITL-Run-Id": str(run.pk)}
    if not isinstance(request, ASGIRequest):
        # Like a long poll, it can wait only in an event loop.
        so_far = [events.start(), *events.catch_up(public.read([run.pk])[run.pk])]
        return HttpResponse("".join(so_far), headers=headers)
    return StreamingHttpResponse(_follow(run, actor, events, recheck), headers=headers)


async def _follow(
    run: Run, actor: Actor, events: Events, recheck: Callable[[], object]
) -> AsyncIterator[str]:
    checked_at = sent_at = time.monotonic()
    with feed.reading(run.pk, actor) as reader:
        yield events.start()
        while not events.are_over:
            with suppress(TimeoutError):
                async with asyncio.timeout(sent_at + _KEEP_ALIVE_SECONDS - time.monotonic()):
                    await reader.changed.wait()
            text = ""
            if reader.changed.is_set():
                reader.changed.clear()
                # Taken before the check, which says nothing of what comes after it.
                state, partial = reader.state, reader.partial
                try:
                    if reader.is_in_doubt or time.monotonic() - checked_at > _TRUST_SECONDS:
                        reader.is_in_doubt, checked_at = False, time.monotonic()
                        await in_thread(recheck)
                    text = "".join(events.catch_up(state, partial)) if state else ""
                except Problem:
                    text = events.fail("access_ended", "This chat is no longer available.")
                except DatabaseError as error:
                    logger.warning("A stream could not check its access (%r).", error)
                    await asyncio.sleep(_RETRY_SECONDS)
                    reader.doubt()
            if text or time.monotonic() - sent_at >= _KEEP_ALIVE_SECONDS:
                yield text or ": keep-alive\n\n"
                sent_at = time.monotonic()
