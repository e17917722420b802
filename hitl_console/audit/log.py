"""Writing to the log."""

import logging
import secrets
from collections.abc import Callable
from typing import Any, Protocol
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from hitl_console.audit import chain, index, newest, sealing
from hitl_console.audit.models import Entry, Event, Head, UnsealedEvent
from hitl_console.base import clock, sql
from hitl_console.base.db import after_commit, before_commit, connection
from hitl_console.base.values import dump_json, storable

logger = logging.getLogger(__name__)

# Events that vouch for the new content of earlier ones: their payload maps each seq to a digest.
ERASED = "content.erased"
REDACTED = "content.redacted"
KEY_REPLACED = "audit.key_replaced"


class Author(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def via(self) -> str: ...
    @property
    def approved_by(self) -> str: ...


def record(
    kind: str,
    author: Author,
    data: dict[str, Any] | None = None,
    *,
    run_id: UUID | None = None,
    request_id: UUID | None = None,
    agent: str = "",
    tool: str = "",
    outcome: str = "",
) -> None:
    """Add an event to the current transaction."""
    if author.approved_by and kind != ERASED:
        data = {**(data or {}), "approved_by": author.approved_by}
    salt, payload = secrets.token_hex(16), dump_json(data or {})
    event = UnsealedEvent(
        kind=kind,
        actor=storable(author.name),
        via=author.via,
        run_id=run_id,
        request_id=request_id,
        agent=storable(agent),
        tool=storable(tool),
        outcome=outcome,
        payload=payload,
        salt=salt,
        digest=chain.content_digest(salt, payload),
    )
    before_commit(_store, event)
    after_commit(_log, event)


def erase(
    events: QuerySet[Event], author: Author, *, run_id: UUID | None, request_id: UUID | None = None
) -> None:
    """Drop these events' payloads, leaving who did what and when."""
    # Only if need be, as sealing here keeps the head locked until the erasure commits.
    if UnsealedEvent.objects.filter(**{"run_id": run_id} if run_id else {"request_id": request_id}).exists():
        sealing.seal()
    replaced = _replace_payloads(events, lambda _: None)
    record(ERASED, author, replaced, run_id=run_id, request_id=request_id)


def redact(run_id: UUID | None, author: Author, scrub: Callable[[Entry], Any], **only: Any) -> None:
    """Scrub a value from a run's events, written before it was known to be secret.

    With a `request_id`, only from the events of that request, which needs no run, or of none if it is None.
    """
    which = only if only.get("request_id") else {"run_id": run_id, **only}
    # Only if need be, as every call with a redacted argument comes through here.
    if any(would_change(event, scrub) for event in sql.select(UnsealedEvent, **which)):
        sealing.seal()
    if replaced := _replace_payloads(Event.objects.filter(**which), lambda event: dump_json(scrub(event))):
        record(REDACTED, author, replaced, run_id=run_id, **only)


def would_change(event: Entry, scrub: Callable[[Entry], Any]) -> bool:
    return event.payload is not None and event.kind not in (ERASED, REDACTED) and scrub(event) != event.data


def _replace_payloads(events: QuerySet[Event], replacement: Callable[[Event], str | None]) -> dict[str, str]:
    replaced = {}
    for event in events.exclude(kind__in=[ERASED, REDACTED]).exclude(payload=None):
        payload = replacement(event)
        if payload == event.payload:
            continue
        # Vouching for a payload that was tampered with would hide the tampering.
        if payload is not None and not _is_intact(event):
            continue
        salt = "" if payload is None else secrets.token_hex(16)
        event.payload, event.salt = payload, salt
        event.terms = index.terms_of(event)
        event.save(update_fields=["payload", "salt", "terms"])
        replaced[str(event.seq)] = chain.content_digest(salt, payload)
    return replaced


def _is_intact(event: Event) -> bool:
    found = chain.content_digest(event.salt, event.payload)
    subject = {"run_id": event.run_id} if event.run_id else {"request_id": event.request_id}
    vouching = Event.objects.filter(**subject, kind=REDACTED)
    return found == event.digest or any((later.data or {}).get(str(event.seq)) == found for later in vouching)


def _store(events: list[UnsealedEvent]) -> None:
    key = settings.HITL_AUDIT_KEYS[0]
    for event in events:
        event.at, event.key_id = clock.now(), chain.key_id(key)
    if connection().vendor == "sqlite":
        # This transaction has the whole database anyway, so sealing later would only cost a commit.
        [head] = sql.select(Head, lock=True)
        sealing.append(events, head)
        after_commit(newest.remember, head)
        return
    for event in events:
        event.mac = chain.sign(event, key)
    sql.insert(events)
    after_commit(sealing.seal_soon, None)


def _log(events: list[UnsealedEvent]) -> None:
    for event in events:
        ids = {"run": event.run_id, "request": event.request_id, "outcome": event.outcome}
        logger.info("%s %s", event.kind, " ".join(f"{name}={value}" for name, value in ids.items() if value))
