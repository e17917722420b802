"""Closing the database connections that a run's own code opened, so that a held run keeps none."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakSet

from django.db.backends.signals import connection_created
from django.dispatch import receiver

from hitl_console.base.context import setting

# Those of the attempt that this code is in, and the threads of the code that led here.
_around: ContextVar[tuple["Connections", frozenset[int]] | None] = ContextVar(
    "hitl_connections", default=None
)


class Connections:
    def __init__(self, call_database: Callable[[Callable[[], None]], None]) -> None:
        self._call_database = call_database
        # The thread that opened each, and its cursors.
        self._opened: dict[Any, tuple[int, WeakSet[Any]]] = {}
        # The threads that only wait for their branches.
        self.forking: dict[object, int] = {}

    def watching(self) -> AbstractContextManager[object]:
        return setting(_around, (self, _threads_around()))

    def note(self, connection: Any) -> None:
        if connection not in self._opened:
            cursors: WeakSet[Any] = WeakSet()
            self._opened[connection] = threading.get_ident(), cursors
            for name in ("make_cursor", "make_debug_cursor"):
                make = partial(getattr(type(connection), name), connection)
                setattr(connection, name, partial(_noting, cursors, make))

    def release(self) -> bool:
        """Call before a wait. False if that is inside a transaction, which only a park can end.

        A connection with an open cursor stays, as the code will go on reading from it.
        """
        around = _threads_around()
        stopped = {threading.get_ident(), *around.intersection(self.forking.copy().values())}
        idle = []
        for connection, (thread, cursors) in self._opened.copy().items():
            if thread in around and connection.in_atomic_block:
                return False
            is_open = thread in stopped and connection.connection is not None
            if is_open and all(getattr(cursor, "closed", False) for cursor in cursors):
                idle.append(connection)
        if idle:
            self._call_database(partial(_close, idle))
        return True


@receiver(connection_created)
def _note(connection: Any, **_: Any) -> None:
    if around := _around.get():
        around[0].note(connection)


def _threads_around() -> frozenset[int]:
    around = _around.get()
    return frozenset([threading.get_ident(), *(around[1] if around else ())])


def _noting(cursors: WeakSet[Any], make: Any, cursor: Any) -> Any:
    cursors.add(made := make(cursor))
    return made


def _close(connections: list[Any]) -> None:
    for connection in connections:
        connection.inc_thread_sharing()
        try:
            connection.close()
        finally:
            connection.dec_thread_sharing()
