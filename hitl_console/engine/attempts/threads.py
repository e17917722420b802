"""Which thread speaks to the database for an attempt's code.

Agent code may run an event loop, where Django refuses to work, and may fork into branches, which would each
take a connection. So an attempt makes one call at a time, and on another thread if need be.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import TypeVar

from django.core.exceptions import SynchronousOnlyOperation
from django.db import connections

from hitl_console.base import db
from hitl_console.engine.exceptions import Superseded

T = TypeVar("T")


class WorkerThreads:
    """For a worker, where each attempt has a new thread. What agent code leaves there ends with it."""

    _helpers = ThreadPoolExecutor(32, "database")

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ended = False

    def run_agent(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            self._ended = True
            close_project_connections()

    def call_database(self, work: Callable[[], T]) -> T:
        with self._lock:
            if self._ended:
                raise Superseded
            # SQLite has no pool, so its connections stay with the helpers.
            if has_event_loop() or (own := db.connection()).vendor == "sqlite" or own.connection is not None:
                return _call_on(self._helpers, work)
            return work()


class CallerThreads:
    """For a test, whose fixtures, mocks and debugger belong to the calling thread."""

    def __init__(self) -> None:
        self._home = threading.get_ident()
        self._helper = ThreadPoolExecutor(1, "database")

    def run_agent(self, work: Callable[[], None]) -> None:
        with self._helper:
            try:
                work()
            finally:
                self._helper.submit(connections.close_all)

    def call_database(self, work: Callable[[], T]) -> T:
        if threading.get_ident() == self._home and not has_event_loop():
            return work()
        return _call_on(self._helper, work)


def _call_on(helper: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    # From outside the run, or it would count as one of the developer's jobs.
    job = partial(copy_context().run, work)
    return Context().run(lambda: helper.submit(job)).result()


def close_project_connections() -> None:
    """Close those that tools opened on this thread. Django refuses if one left an event loop running."""
    with suppress(SynchronousOnlyOperation):
        connections.close_all()


def settle(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def has_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
