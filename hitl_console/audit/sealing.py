"""Giving events their places in the chain.

An event commits with its change, unsealed, so that changes do not queue for the head's lock. Any process
seals it a moment later, and whatever reads the log seals first. A change that follows from another commits
later and so has a higher id: sealing keeps that order.

A sealer reads and computes with no lock. Its writes and its COMMIT then travel as one message, and take
effect only if the head has not moved. So wherever it is cut off, it holds nothing that others wait for.
"""

import hmac
import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db.models import QuerySet

from hitl_console.audit import chain, index, newest
from hitl_console.audit.models import Entry, Event, Head, UnsealedEvent
from hitl_console.base import chores, db, sql

logger = logging.getLogger(__name__)

# In place of the key's id on an event that failed its check. It stays unsealed, for `verify` to name.
_REFUSED = "refused"
# Small enough that other processes see a busy sealer get on.
_BATCH = 64
_GATHER_SECONDS = 0.05
_COPIED = [field.attname for field in Entry._meta.fields]
_wanted: threading.Event | None = None


def events() -> QuerySet[Event]:
    """The log, with all that has been committed so far. Call this outside a transaction."""
    seal_if_possible()
    return Event.objects.all()


def seal() -> None:
    """Seal all that has been committed. Inside a transaction, this holds the head's lock until it ends."""
    # While a key is being rotated, an event with a key that we lack is left to a process that has it.
    due: dict[str, Any] = {"key_id": list(keys())}
    while True:
        heads, waiting = sql.read(
            sql.query(Head), sql.query(UnsealedEvent, order_by="id", limit=_BATCH, **due)
        )
        if not heads:
            return
        if not waiting:
            db.after_commit(newest.remember, heads[0])
            return
        if len(waiting) < _BATCH:
            # Later events are not ours to wait for, and a busy console always has some.
            due["id__lte"] = waiting[-1].pk
        _try_to_seal(waiting, heads[0])


def seal_if_possible() -> None:
    """A replica or a full disk cannot seal. That loses nothing, and must not stop a reader."""
    if not db.in_transaction():
        try:
            seal()
        except DatabaseError as error:
            logger.warning("The newest audit events are not sealed yet (%s).", type(error).__name__)


def seal_soon(_: object = None) -> None:
    if _wanted:
        _wanted.set()
    else:
        seal_if_possible()


def seal_in_background(patience: float = 0.2) -> None:
    """For a server: seal from another thread, a moment after each commit, so that no reply waits for it.

    It leaves the work to any process that gets on with it within `patience`, or both would do the same.
    """
    global _wanted
    wanted = _wanted = threading.Event()

    def seal_when_wanted() -> None:
        wanted.wait()
        time.sleep(_GATHER_SECONDS)
        wanted.clear()
        if oldest := _oldest():
            db.release_connection()
            time.sleep(patience)
        if oldest and _oldest() != oldest:
            wanted.set()
        else:
            seal_if_possible()

    chores.every(0, seal_when_wanted)


def _oldest() -> UnsealedEvent | None:
    return sql.first(UnsealedEvent, key_id=list(keys()), order_by="id", limit=1, only="id")


def append(entries: Sequence[Entry], head: Head, only_if: sql.Query[Head] | None = None) -> None:
    """Add these to the chain. The head must be locked, or else `only_if` must lock it."""
    key = settings.HITL_AUDIT_KEYS[0]
    for entry in entries:
        event = Event(seq=head.seq + 1, **{name: getattr(entry, name) for name in _COPIED})
        event.key_id, event.terms = chain.key_id(key), index.terms_of(event)
        event.mac = chain.seal(event, head.mac, key)
        head.seq, head.mac = event.seq, event.mac
        sql.insert([event], only_if=only_if)
    sql.update(head, "seq", "mac", only_if=only_if)


def keys() -> dict[str, str]:
    return {chain.key_id(key): key for key in settings.HITL_AUDIT_KEYS}


def _try_to_seal(waiting: list[UnsealedEvent], head: Head) -> None:
    """Does nothing if another process has sealed since `head` was read."""
    known = keys()
    as_read: dict[str, Any] = {"seq": head.seq, "mac": head.mac}
    sealed, unmoved = sql.read(
        sql.query(Event, at=[each.at for each in waiting], only="seq digest"), sql.query(Head, **as_read)
    )
    if not unmoved:
        return
    # Each digest has a salt of its own, so a second one is a copy that someone put back.
    used, genuine = {event.digest for event in sealed}, []
    with db.transaction():
        for each in waiting:
            is_signed = hmac.compare_digest(each.mac.encode(), chain.sign(each, known[each.key_id]).encode())
            if is_signed and each.digest not in used:
                used.add(each.digest)
                genuine.append(each)
            else:
                logger.error("An audit event was forged or changed. Run `hitl-console audit verify`.")
                each.key_id = _REFUSED
                sql.update(each, "key_id")
        if genuine:
            still_unmoved = sql.query(Head, lock=True, **as_read)
            sql.delete(genuine, only_if=still_unmoved)
            append(genuine, head, only_if=still_unmoved)
