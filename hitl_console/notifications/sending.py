"""Sending a destination's deliveries: claim it, send with no lock or connection held, record the outcome.

A sender that dies leaves its deliveries pending and its claim to lapse, so each is sent at least once.
"""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db.models import Case, F, Max, Min, Q, QuerySet, Value, When

from hitl_console.accounts.actors import SYSTEM
from hitl_console.audit import log
from hitl_console.base import clock
from hitl_console.base.context import setting
from hitl_console.base.db import release_connection, transaction
from hitl_console.core.models import Request
from hitl_console.notifications import channels, messages, outbox, webhooks
from hitl_console.notifications.failures import SendFailed
from hitl_console.notifications.models import Delivery, DeliveryState, Destination, Medium, Topic
from hitl_console.notifications.quiet import is_quiet
from hitl_console.notifications.retries import back_off
from hitl_console.notifications.slack import posting

logger = logging.getLogger(__name__)

_GIVE_UP_AFTER = timedelta(days=3)
_LONGEST_RETRY_SECONDS = 900
# Short, since one event that a receiver always refuses also pauses the events behind it.
_LONGEST_PAUSE_SECONDS = 60
_CLAIM_MARGIN_SECONDS = 15
# A stream of requests that never pauses is cut into digests of this many quiet periods.
_LONGEST_GATHERING = 12

_Send = Callable[[], None]
_Prepared = tuple[QuerySet[Delivery], _Send] | None


def is_due(destination: Destination) -> bool:
    now, pending = clock.now(), _pending(destination)
    if not pending.filter(due_at__lte=now).exists():
        return False
    if destination.medium != Medium.CHANNEL:
        return True
    quiet = timedelta(seconds=settings.HITL_DIGEST_SECONDS)
    # What some recipients already have joins no digest, so it does not end the gathering.
    ends = pending.filter(reached="").aggregate(first=Min("queued_at"), last=Max("queued_at"))
    return not ends["last"] or now >= min(ends["last"] + quiet, ends["first"] + quiet * _LONGEST_GATHERING)


def claim(destination: Destination) -> bool:
    """Become the destination's one sender, among all workers."""
    is_waiting = max(destination.claimed_until, destination.paused_until) > clock.now()
    if destination.is_stopped or is_waiting or not is_due(destination):
        return False
    with transaction():
        free = _mine(destination).filter(claimed_until__lte=clock.now(), paused_until__lte=clock.now())
        claimed = free.update(turn=F("turn") + 1, claimed_until=_claim_end())
    destination.turn += claimed
    return bool(claimed)


def drain(destination: Destination, stop: threading.Event) -> None:
    """Send what is due at a claimed destination, until a send fails."""
    prepare = _PREPARERS[destination.medium]
    while not stop.is_set() and is_due(destination) and (prepared := prepare(destination)):
        deliveries, send = prepared
        if not _record(destination, deliveries, attempt(destination, send)):
            return
    with transaction():
        _mine(destination).update(claimed_until=clock.now())


def attempt(destination: Destination, send: _Send) -> SendFailed | None:
    """Why the send failed, or nothing."""
    release_connection()
    try:
        with setting(is_quiet, True):
            send()
    except SendFailed as known:
        failure = known
    except Exception as unexpected:
        # Only the type: its text or traceback could quote the address.
        failure = SendFailed(f"Sending failed with {type(unexpected).__name__}. Check the address.")
    else:
        return None
    logger.warning("Sending to %r failed. %s", destination.name, failure)
    return failure


def _next_webhook(destination: Destination) -> _Prepared:
    # With its destination, as the signing key may have been rotated since the claim.
    delivery = _pending(destination).select_related("event", "destination").order_by("due_at", "pk").first()
    if delivery is None:
        return None
    assert delivery.event is not None
    send = partial(webhooks.send_event, delivery.destination, delivery.event)
    return Delivery.objects.filter(pk=delivery.pk), send


def _next_message(destination: Destination) -> _Prepared:
    # Nothing may join these during the send. A new row has a higher id, as rows are added under the
    # destination's lock; one that an admin retries has a later time.
    last = _pending(destination).aggregate(row=Max("pk"), time=Max("queued_at"))
    if last["row"] is None:
        return None
    deliveries = _pending(destination).filter(pk__lte=last["row"], queued_at__lte=last["time"])
    closed = Q(request__decided_at__isnull=False) | Q(request__expires_at__lte=clock.now())
    gone_on = outbox.out_of_turn(destination, Request.objects.filter(pk__in=deliveries.values("request")))
    with transaction():
        deliveries.filter(closed | Q(request__in=gone_on)).update(state=DeliveryState.SKIPPED)
    # One message goes to one set of recipients. What nobody has had yet comes first.
    first = deliveries.filter(due_at__lte=clock.now()).order_by("reached").first()
    if first is None:
        return None
    deliveries = deliveries.filter(reached=first.reached)
    message = messages.compose(destination, deliveries)
    return deliveries, partial(channels.send_message, destination, message, first.reached.split())


def _next_slack_call(destination: Destination) -> _Prepared:
    due = _pending(destination).filter(due_at__lte=clock.now()).order_by("due_at", "pk")
    # Updates go first: in a burst, a decided request must not keep its buttons until all are posted.
    while delivery := due.filter(topic=Topic.CHANGED).first() or due.first():
        row = Delivery.objects.filter(pk=delivery.pk)
        if send := posting.prepare(destination, delivery):
            return row, send
        with transaction():
            row.update(state=DeliveryState.SKIPPED)
            if not _mine(destination).update(claimed_until=_claim_end()):
                break
    return None


_PREPARERS: dict[str, Callable[[Destination], _Prepared]] = {
    Medium.WEBHOOK: _next_webhook,
    Medium.CHANNEL: _next_message,
    Medium.SLACK: _next_slack_call,
}


def _record(destination: Destination, deliveries: QuerySet[Delivery], failure: SendFailed | None) -> bool:
    """False if this sender's turn is over."""
    now = clock.now()
    with transaction():
        if failure:
            _record_failure(destination, deliveries, failure)
            return False
        still_mine = _mine(destination).update(
            failures_in_a_row=0, test_error="", last_sent_at=now, claimed_until=_claim_end()
        )
        destination.failures_in_a_row = 0
        # It arrived, even if the claim lapsed meanwhile.
        deliveries.update(state=DeliveryState.SENT, attempts=F("attempts") + 1, attempted_at=now)
        return bool(still_mine)


def _record_failure(destination: Destination, deliveries: QuerySet[Delivery], failure: SendFailed) -> None:
    now = clock.now()
    # One refused recipient must not delay what the others are sent next.
    pause = (
        timedelta() if failure.reached else back_off(destination.failures_in_a_row, _LONGEST_PAUSE_SECONDS)
    )
    if not _mine(destination).update(
        failures_in_a_row=F("failures_in_a_row") + 1,
        claimed_until=now,
        paused_until=now + max(pause, failure.retry_after),
        is_stopped=failure.is_gone,
    ):
        return
    attempts = deliveries.aggregate(most=Max("attempts"))["most"] or 0
    deliveries.update(
        error=str(failure),
        attempts=F("attempts") + 1,
        attempted_at=now,
        due_at=now + back_off(attempts, _LONGEST_RETRY_SECONDS),
        state=Case(
            When(queued_at__lte=now - _GIVE_UP_AFTER, then=Value(DeliveryState.FAILED)), default="state"
        ),
        reached=" ".join(sorted(failure.reached)),
    )
    if failure.is_gone:
        log.record("destination.stopped", SYSTEM, {"destination": destination.name, "error": str(failure)})


def _claim_end() -> datetime:
    return clock.now() + timedelta(seconds=settings.HITL_DELIVERY_TIMEOUT_SECONDS + _CLAIM_MARGIN_SECONDS)


def _mine(destination: Destination) -> QuerySet[Destination]:
    return Destination.objects.filter(pk=destination.pk, turn=destination.turn)


def _pending(destination: Destination) -> QuerySet[Delivery]:
    return Delivery.objects.filter(destination=destination.pk, state=DeliveryState.PENDING)
