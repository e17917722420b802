"""Transactions that end with their audit events and are followed by their hints."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from django.db import connection
from django.db import transaction as django_transaction

_Flush = Callable[[list[Any]], None]


class _Work(threading.local):
    before: dict[_Flush, list[Any]] | None = None
    after: dict[_Flush, list[Any]]


_work = _Work()
# SQLite's own waiting is a sleep-and-retry that starves some of many writing threads.
_sqlite_writer = threading.Lock()


@contextmanager
def transaction() -> Iterator[None]:
    """A nested call joins the outer one, so an error from it must end the outer one too."""
    if _work.before is not None:
        yield
        return
    takes_turn = connection.vendor == "sqlite" and not connection.in_atomic_block
    _work.before, _work.after = {}, {}
    try:
        with _sqlite_writer if takes_turn else nullcontext(), django_transaction.atomic():
            yield
            for flush, items in _work.before.items():
                flush(items)
    finally:
        _work.before = None
    # A change is recorded before it wakes anyone, and the wake-up should not wait for the log line.
    for flush, items in reversed(_work.after.items()):
        django_transaction.on_commit(partial(flush, items))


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
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()
