"""When the chain was last verified and with what result, and verifying it in the background."""

import hmac
import json
import logging
import threading
import time
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings

from hitl_console.audit import query
from hitl_console.audit.log import Author
from hitl_console.audit.models import Verification
from hitl_console.audit.verify import Report, verify
from hitl_console.base import clock
from hitl_console.base.db import connection, transaction

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 1
# A verification that reports no progress for this long went down with its process.
_LOST_AFTER = timedelta(seconds=60)


@dataclass(frozen=True)
class Status:
    events: int  # in the log now
    last: Verification | None = None
    # The last result does not carry the seal of an audit key, so it says nothing.
    forged: bool = False
    running: Verification | None = None
    # The latest verification stopped before it had a result.
    interrupted: bool = False

    @property
    def newer_events(self) -> int:
        return max(0, self.events - self.last.events) if self.last else self.events


def status() -> Status:
    # Read first. One that ends between the two queries then shows as running, and not as the older result.
    unfinished = Verification.objects.filter(running=True).first()
    last = Verification.objects.filter(running=False).order_by("pk").last()
    forged = last is not None and all(last.mac != _seal(last, key) for key in settings.HITL_AUDIT_KEYS)
    lost = unfinished is not None and unfinished.at < clock.now() - _LOST_AFTER
    return Status(
        events=query.last_seq(),
        last=None if forged else last,
        forged=forged,
        running=None if lost else unfinished,
        interrupted=bool(lost and unfinished and (last is None or last.pk < unfinished.pk)),
    )


def save(report: Report, author: Author, earlier_head: tuple[int, str] | None) -> None:
    # After a fault the earlier head is kept, or verifying a cut log twice would make it whole.
    kept = "{}:{}".format(*earlier_head) if earlier_head else ""
    result = Verification(actor=author.name, at=clock.now(), events=report.events, fault=report.fault)
    result.head = kept if report.fault else report.head
    result.mac = _seal(result, settings.HITL_AUDIT_KEYS[0])
    with transaction():
        result.save()


def start(author: Author) -> None:
    """Verify in a thread, as a large log takes minutes. Does nothing if a verification is under way."""
    with transaction():
        Verification.objects.filter(running=True, at__lt=clock.now() - _LOST_AFTER).delete()
        claim, is_new = Verification.objects.get_or_create(
            {"actor": author.name, "at": clock.now()}, running=True
        )
    if is_new:
        threading.Thread(target=_verify, args=[claim.pk, author], name="verification", daemon=True).start()


def _verify(claim_id: int, author: Author) -> None:
    claim, reported = Verification.objects.filter(pk=claim_id), time.monotonic()

    def on_progress(events: int) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _PROGRESS_SECONDS:
            with transaction():
                claim.update(events=events, at=clock.now())
            reported = time.monotonic()

    try:
        earlier_head = head_to_reach()
        report = verify(earlier_head, on_progress)
        with transaction():
            save(report, author, earlier_head)
            claim.delete()
    except Exception:
        logger.exception("The log's verification stopped.")
        with transaction():
            claim.update(at=clock.now() - _LOST_AFTER)
    finally:
        connection().close()


def head_to_reach() -> tuple[int, str] | None:
    """The head of the last verification. A log that no longer reaches it has been cut."""
    last = status().last
    if last is None or not last.head:
        return None
    seq, mac = last.head.split(":")
    return int(seq), mac


def _seal(result: Verification, key: str) -> str:
    """Without it, whoever changed the log could also write that it was verified."""
    covered = ["verification", result.actor, result.at.timestamp(), result.events, result.fault, result.head]
    return hmac.new(key.encode(), json.dumps(covered).encode(), "sha256").hexdigest()
