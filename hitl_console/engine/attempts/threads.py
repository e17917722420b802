"""Which thread runs an agent's code, and which speaks to the database for it.

Agent code may run an event loop, where Django refuses to work, and may fork into branches, which would each
open a connection. So one thread does all of an attempt's database work.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from django.core.exceptions import SynchronousOnlyOperation
from django.db import connections

from hitl_console.engine.exceptions import Superseded

T = TypeVar("T")


class WorkerThreads:
    """For a worker. What agent code leaves in its thread, such as a running loop, ends with the attempt."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._ended = False

    def run_agent(self, work: Callable[[], None]) -> None:
        with ThreadPoolExecutor(1, "agent") as thread:
            running = thread.submit(work)
            thread.submit(close_project_connections)
            running.add_done_callback(self._end)
            while job := self._jobs.get():
                settle(*job)
        running.result()

    def call_database(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        with self._lock:
            if self._ended:
                raise Superseded
            self._jobs.put((future, partial(copy_context().run, work)))
        return future.result()

    def _end(self, _: object) -> None:
        with self._lock:
            self._ended = True
            self._jobs.put(None)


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
        return self._helper.submit(copy_context().run, work).result()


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
