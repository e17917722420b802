"""The console's database connection, and transactions that write audit events last and send hints after."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections
from django.db import transaction as django_transaction

from hitl_console.base.database_config import GUEST, leases_alias

_Flush = Callable[[list[Any]], None]


class _Work(threading.local):
    before: dict[_Flush, list[Any]] | None = None
    after: dict[_Flush, list[Any]]


_work = _Work()
_sqlite_writer = threading.Lock()


def alias() -> str:
    return GUEST if GUEST in connections.settings else DEFAULT_DB_ALIAS


def alias_for_leases() -> str:
    return leases_alias(alias())


def connection() -> Any:
    """This thread's connection to the console's database. `django.db.connection` may be a project's."""
    return connections[alias()]


class Router:
    """Sends the console's models to its database, and has no opinion on a project's."""

    def db_for_read(self, model: type, **_: Any) -> str | None:
        is_ours = model.__module__.startswith("hitl_console.") or apps.is_installed("hitl_console.core")
        return alias() if is_ours else None

    db_for_write = db_for_read

    def allow_migrate(self, db: str, *_: Any, **__: Any) -> bool | None:
        return False if db in (GUEST, leases_alias(GUEST)) else None


@contextmanager
def transaction() -> Iterator[None]:
    """A transaction on the console's database.

    A nested call joins the outer one without a savepoint, so do not catch its errors.
    """
    if _work.before is not None:
        yield
        return
    db = connection()
    takes_turn = db.vendor == "sqlite" and not db.in_atomic_block
    _work.before, _work.after = {}, {}
    try:
        with _turn_to_write(db) if takes_turn else nullcontext(), django_transaction.atomic(db.alias):
            yield
            for flush, items in _work.before.items():
                flush(items)
    finally:
        _work.before = None
    # In reverse, so that wake-ups go out before the log lines, which were queued first.
    for flush, items in reversed(_work.after.items()):
        django_transaction.on_commit(partial(flush, items), db.alias)


@contextmanager
def _turn_to_write(db: Any) -> Iterator[None]:
    """SQLite's own busy handler sleeps and retries, so one busy thread or process starves the others."""
    with _sqlite_writer:
        # Not the file itself: closing that would drop SQLite's own locks.
        folder = os.open(Path(db.settings_dict["NAME"]).parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def in_transaction() -> bool:
    return _work.before is not None


def before_commit(flush: _Flush, item: Any) -> None:
    """Have `flush` called once, with all its items, as the transaction's last work."""
    if _work.before is None:
        raise RuntimeError("This must be called inside transaction().")
    _work.before.setdefault(flush, []).append(item)


def after_commit(flush: _Flush, item: Any) -> None:
    if _work.before is None:
        flush([item])
    else:
        _work.after.setdefault(flush, []).append(item)


def release_connection() -> None:
    """Give this thread's pooled connection back. SQLite has no pool, and reopening its file is slow."""
    db = connection()
    if db.vendor != "sqlite" and not db.in_atomic_block:
        db.close()
