"""Closing the database connections that a run's own code opened, so that a held run keeps none."""

import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakSet

from django.db.backends.signals import connection_created
from django.dispatch import receiver

from hitl_console.base import db
from hitl_console.base.context import setting

# Those of the attempt that this code is in, and the threads of the code that led here.
_around: ContextVar[tuple["Connections", frozenset[int]] | None] = ContextVar(
    "hitl_connections", default=None
)
# Settings, locks and temporary tables last as long as their connection.
_LEAVES_STATE = re.compile(
    r"(^|;)\s*(SET(?! LOCAL)|USE|LISTEN|PREPARE|ATTACH|PRAGMA|CREATE\s+TEMP(ORARY)?)\s"
    r"|(advisory_lock\w*|get_lock|set_config)\s*\(",
    re.IGNORECASE,
)


class _Use:
    """What would be lost if a connection were closed."""

    def __init__(self, connection: Any) -> None:
        self.thread, self.has_state = threading.get_ident(), False
        self._cursors: WeakSet[Any] = WeakSet()
        if connection.alias != db.alias():
            # In front, as a project's own wrapper is taken off the end.
            connection.execute_wrappers.insert(0, self._execute)
            for name in ("make_cursor", "make_debug_cursor"):
                setattr(connection, name, partial(self._make_cursor, getattr(connection, name)))

    @property
    def is_needed(self) -> bool:
        return self.has_state or not all(getattr(cursor, "closed", False) for cursor in self._cursors)

    def _execute(self, execute: Callable[..., Any], text: Any, *rest: Any) -> Any:
        self.has_state |= bool(_LEAVES_STATE.search(str(text)))
        return execute(text, *rest)

    def _make_cursor(self, make: Callable[[Any], Any], cursor: Any) -> Any:
        self._cursors.add(made := make(cursor))
        return made


class Connections:
    def __init__(self, call_database: Callable[[Callable[[], None]], None]) -> None:
        self._call_database = call_database
        self._opened: dict[Any, _Use] = {}
        # The threads that only wait for their branches.
        self.forking: dict[object, int] = {}

    def watching(self) -> AbstractContextManager[object]:
        return setting(_around, (self, _threads_around()))

    def note(self, connection: Any) -> None:
        if not hasattr(connection, "hitl_use"):
            connection.hitl_use = _Use(connection)
        # What a project sets as it connects, it will set again.
        connection.hitl_use.has_state = False
        self._opened[connection] = connection.hitl_use

    def is_in_transaction(self) -> bool:
        return any(connection.in_atomic_block for connection in self._open_here())

    def release(self, *, is_in_tool: bool) -> int:
        """Call before a wait. Gives the number that stay open, as the tool could not go on without them."""
        stopped, found = {threading.get_ident(), *self.forking.copy().values()}, self._open_here()
        idle = [
            connection
            for connection, use in found.items()
            if use.thread in stopped and not (is_in_tool and use.is_needed)
        ]
        if idle:
            self._call_database(partial(_close, idle))
        return len(found) - len(idle)

    def _open_here(self) -> dict[Any, _Use]:
        around, opened = _threads_around(), self._opened.copy().items()
        return {each: use for each, use in opened if use.thread in around and each.connection is not None}


@receiver(connection_created)
def _note(connection: Any, **_: Any) -> None:
    if around := _around.get():
        around[0].note(connection)


def _threads_around() -> frozenset[int]:
    around = _around.get()
    return frozenset([threading.get_ident(), *(around[1] if around else ())])


def _close(connections: list[Any]) -> None:
    for connection in connections:
        connection.inc_thread_sharing()
        try:
            connection.close()
        finally:
            connection.dec_thread_sharing()
