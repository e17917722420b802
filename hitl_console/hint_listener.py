"""Receives in a web process the hints that `hints` publishes.

The process has one subscription to Redis, which open pages, long polls and streams share. A hint only names
rows that may have changed. It can be lost or repeated, so subscribers always read the database.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

from django.conf import settings
from pydantic import BaseModel, ValidationError
from redis import RedisError
from redis.asyncio import Redis

from hitl_console import hints
from hitl_console.base.redis_config import split_tls

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1


class Hint(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """The ids of the rows that may have changed. They are unchecked text from Redis."""

    requests: frozenset[str] = frozenset()
    runs: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()
    # True when the subscription has just started: any hint that was published earlier did not arrive.
    missed_earlier: bool = False


def connect() -> Redis:
    address, tls = split_tls(settings.HITL_REDIS_URL)
    # A subscription may be silent for any length of time.
    return Redis.from_url(address, socket_timeout=None, **tls)


class HintListener:
    def __init__(self) -> None:
        self._subscribers: set[Callable[[Hint], None]] = set()
        self._task: asyncio.Task[None] | None = None
        self._redis: Redis | None = None
        # Gets a run's id and its sealed text, both unchecked.
        self.on_partial: Callable[[str, str], None] = lambda *_: None

    def subscribe(self, callback: Callable[[Hint], None]) -> None:
        """Call `callback` with every hint from now on. It runs in the event loop, so it must not block."""
        self._subscribers.add(callback)
        if settings.HITL_REDIS_URL and (self._task is None or self._task.done()):
            self._redis = connect()
            # The task outlives the request that starts it, so it must not inherit that request's context.
            self._task = asyncio.create_task(self._listen(self._redis), context=Context())

    async def ping(self, timeout: float) -> None:
        """Send an empty hint through Redis. Subscribers get it only if Redis is working."""
        if self._redis:
            with suppress(RedisError, OSError):
                await asyncio.wait_for(self._redis.publish(hints.changes_channel(), "{}"), timeout)

    async def _listen(self, redis: Redis) -> None:
        while True:
            try:
                async with redis.pubsub() as subscription:
                    await subscription.subscribe(hints.changes_channel(), hints.partials_channel())
                    async for message in subscription.listen():
                        self._receive(message)
            except Exception as error:
                logger.warning("A hint could not be received (%r). Live updates may be delayed.", error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _receive(self, message: dict[str, Any]) -> None:
        is_new = message["type"] == "subscribe"
        if message["channel"] != hints.partials_channel().encode():
            self._notify(Hint(missed_earlier=True) if is_new else _parse(message["data"]))
        elif not is_new:
            run_id, _, sealed = message["data"].decode(errors="replace").partition(" ")
            self.on_partial(run_id, sealed)

    def _notify(self, hint: Hint) -> None:
        for callback in self._subscribers:
            callback(hint)


def _parse(data: bytes) -> Hint:
    """A message that does not have the expected shape names no rows."""
    try:
        return Hint.model_validate_json(data)
    except ValidationError:
        return Hint()


listener = HintListener()
