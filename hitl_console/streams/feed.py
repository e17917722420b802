"""Keeps all open streams of a web process up to date, with one reader of the database between them."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID

from django.db import close_old_connections

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Token
from hitl_console.core.runs import partials, public
from hitl_console.hint_listener import Hint, listener

logger = logging.getLogger(__name__)

T = TypeVar("T")

_SWEEP_SECONDS = 2
# Channels' `database_sync_to_async` would give each request a thread, for as long as the request lasts.
_threads = ThreadPoolExecutor(2, "streams")


@dataclass(eq=False)
class Reader:
    """The newest that is known of one stream's run. A slow client skips what has been overtaken."""

    run_id: UUID
    actor: Actor
    state: public.State | None = None
    partial: partials.Partial | None = None
    # Whether its access must be checked before it is told anything more.
    is_in_doubt: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def doubt(self) -> None:
        self.is_in_doubt = True
        self.changed.set()


class Feed:
    def __init__(self) -> None:
        self._readers: dict[str, set[Reader]] = {}
        self._stale: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def reading(self, run_id: UUID, actor: Actor) -> Iterator[Reader]:
        if self._task is None or self._task.done():
            self._has_work = asyncio.Event()
            listener.subscribe(self._on_hint)
            listener.on_partial = self._on_partial
            self._task = asyncio.create_task(self._keep_reading(), context=Context())
        reader = Reader(run_id, actor)
        readers = self._readers.setdefault(str(run_id), set())
        readers.add(reader)
        self._read_soon({str(run_id)})
        try:
            yield reader
        finally:
            readers.remove(reader)
            if not readers:
                del self._readers[str(run_id)]

    def _all(self) -> list[Reader]:
        return [reader for readers in self._readers.values() for reader in readers]

    def _read_soon(self, run_ids: Collection[str]) -> None:
        if watched := self._readers.keys() & run_ids:
            self._stale |= watched
            self._has_work.set()

    def _on_hint(self, hint: Hint) -> None:
        self._read_soon(self._readers if hint.missed_earlier else hint.runs)
        for reader in self._all() if hint.users or hint.missed_earlier else ():
            if hint.missed_earlier or str(reader.actor.user_id) in hint.users:
                reader.doubt()

    def _on_partial(self, run_id: str, sealed: str) -> None:
        if (readers := self._readers.get(run_id)) and (partial := partials.unseal(sealed)):
            for reader in readers:
                if partial.run_id == reader.run_id and partial.is_newer_than(reader.partial):
                    reader.partial = partial
                    reader.changed.set()

    async def _keep_reading(self) -> None:
        """Read the runs that hints name, and all of them on a timer, because hints can be lost."""
        sweep_at = time.monotonic() + _SWEEP_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(sweep_at - time.monotonic()):
                    await self._has_work.wait()
            self._has_work.clear()
            run_ids, self._stale = self._stale, set()
            try:
                if time.monotonic() >= sweep_at:
                    sweep_at, run_ids = time.monotonic() + _SWEEP_SECONDS, set(self._readers)
                    await self._doubt_dead_tokens()
                await self._refresh(run_ids)
            except Exception as error:
                logger.warning("Streams could not read the database (%r).", error)

    async def _refresh(self, run_ids: Collection[str]) -> None:
        # Not those who join during the read. One that has just answered a question would be asked it again.
        if readers := [reader for run_id in run_ids for reader in self._readers.get(run_id, ())]:
            states = await in_thread(public.read, {reader.run_id for reader in readers})
            for reader in readers:
                if states[reader.run_id] != reader.state:
                    reader.doubt()
                reader.state = states[reader.run_id]

    async def _doubt_dead_tokens(self) -> None:
        if readers := [reader for reader in self._all() if reader.actor.token_id]:
            live = await in_thread(_live_tokens, {reader.actor.token_id for reader in readers})
            for reader in readers:
                if reader.actor.token_id not in live:
                    reader.doubt()


def _live_tokens(ids: Collection[int | None]) -> set[int]:
    return {token.pk for token in Token.objects.filter(pk__in=ids, user__is_active=True) if token.is_live}


async def in_thread(read: Callable[..., T], *args: object) -> T:
    def call() -> T:
        try:
            return read(*args)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(_threads, call)


feed = Feed()
