"""Turning the audit log into deliveries. The cursor and the rows move in one transaction."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import DurationField, Exists, ExpressionWrapper, F, OuterRef, Q, QuerySet, Value

from hitl_console.audit import log
from hitl_console.audit.models import Event, Head
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.core import access, parts
from hitl_console.core.models import Request, RequestStatus, Risk
from hitl_console.core.requests import turns
from hitl_console.notifications.models import (
    Delivery,
    DeliveryState,
    Destination,
    Medium,
    SlackMessage,
    Topic,
)

# Small, because on SQLite a decision waits for this transaction.
_BATCH = 200
_WEBHOOK_TOPICS = {"request": Topic.REQUESTS, "action": Topic.REQUESTS, "run": Topic.RUNS}
_CHANNEL_TOPICS = {
    "request.created": Topic.NEW,
    turns.STAGE_OPENED: Topic.NEW,
    # A changed team or risk can make a request new to a channel.
    "request.reassigned": Topic.NEW,
    "request.edited": Topic.NEW,
    "request.rechecked": Topic.NEW,
    "request.tightened": Topic.NEW,
    "request.escalated": Topic.ESCALATED,
}


def collect(destination: Destination) -> bool:
    """Queue one batch of what the destination has yet to hear. True if there may be more."""
    if destination.is_stopped:
        return False
    behind = Head.objects.get().seq - destination.cursor
    # A deadline draws near without any event, so reminders come from the requests themselves.
    reminders = list(_reminders(destination))
    if behind <= 0 and not reminders:
        return False
    with transaction():
        free = Destination.objects.select_for_update(skip_locked=True, no_key=True)
        locked = free.filter(pk=destination.pk).first()
        if locked is None:
            return False
        unread = Event.objects.filter(seq__gt=locked.cursor).order_by("seq")
        events = list(unread.only("kind", "request_id", "run_id")[:_BATCH])
        follow = _webhook_deliveries if locked.medium == Medium.WEBHOOK else _channel_deliveries
        deliveries = [*follow(locked, events), *reminders]
        if locked.medium == Medium.SLACK:
            deliveries = [*_slack_updates(locked, events), *deliveries]
            _expect_slack_messages(locked, deliveries)
        Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
        if events:
            locked.cursor = events[-1].seq
            locked.save(update_fields=["cursor"])
    return _BATCH in (len(events), len(reminders))


def _webhook_deliveries(destination: Destination, events: list[Event]) -> Iterator[Delivery]:
    created = [event.request_id for event in events if event.kind == "request.created"]
    automatic = set(Request.objects.filter(pk__in=created, automatic=True).values_list("pk", flat=True))
    for event in events:
        topic = _WEBHOOK_TOPICS.get(event.kind.partition(".")[0])
        waits_for_nobody = event.kind == "request.created" and event.request_id in automatic
        if topic and topic in destination.topics and not waits_for_nobody:
            yield Delivery(destination=destination, topic=topic, event=event)


def _channel_deliveries(destination: Destination, events: list[Event]) -> Iterator[Delivery]:
    """A channel that was told of a request is told again only if an event makes it its people's turn."""
    news = [event for event in events if _CHANNEL_TOPICS.get(event.kind) in destination.topics]
    concerned = open_requests_for(destination).filter(pk__in=[event.request_id for event in news])
    wanted = set(concerned.values_list("pk", flat=True))
    news = [event for event in news if event.request_id in wanted]
    calls = {event.request_id: event for event in news if _calls_on(destination, event)}
    outdated = Q(request__in=list(calls)) | Q(request__in=wanted, state=DeliveryState.SKIPPED)
    destination.deliveries.filter(outdated, topic=Topic.NEW).delete()
    for event in news:
        topic = _CHANNEL_TOPICS[event.kind]
        call = calls.get(event.request_id) if topic == Topic.NEW else None
        yield Delivery(destination=destination, topic=topic, request_id=event.request_id, event=call)


def _calls_on(destination: Destination, event: Event) -> bool:
    if not destination.teams:
        return event.kind == turns.STAGE_OPENED
    return not turns.teams_called_by(event).isdisjoint(destination.teams)


def out_of_turn(destination: Destination, requests: QuerySet[Request]) -> list[Request]:
    """Those of these requests that wait only for teams other than the channel's."""
    if not destination.teams:
        return []
    staged = parts.load(requests.filter(stage__position=1).only("status", "has_proposals"))
    return [request for request in staged if not turns.is_turn_of(request, destination.teams)]


def _slack_updates(destination: Destination, events: list[Event]) -> Iterator[Delivery]:
    """Any event about a request may change its message. The sender works out whether it did."""
    scrubbed_runs = [event.run_id for event in events if event.kind in (log.ERASED, log.REDACTED)]
    changed = {
        *(event.request_id for event in events if event.request_id),
        *Request.objects.filter(run__in=scrubbed_runs).values_list("pk", flat=True),
    }
    # A decision also puts a warning on the waiting requests for the same call.
    calls = Request.objects.filter(pk__in=changed, decided_at__isnull=False).values("fingerprint")
    twins = Request.objects.filter(fingerprint__in=calls, status=RequestStatus.PENDING)
    changed |= set(twins.values_list("pk", flat=True))
    for message in destination.slack_messages.filter(request__in=changed):
        yield Delivery(destination=destination, topic=Topic.CHANGED, slack_message=message)


def _expect_slack_messages(destination: Destination, deliveries: list[Delivery]) -> None:
    """The row comes before the post, so that a change during the post still queues an update."""
    announced = {delivery.request_id for delivery in deliveries if delivery.request_id}
    rows = [SlackMessage(destination=destination, request_id=request_id) for request_id in announced]
    SlackMessage.objects.bulk_create(rows, ignore_conflicts=True)


def _reminders(destination: Destination) -> Iterator[Delivery]:
    if Topic.EXPIRING not in destination.topics:
        return
    now = clock.now()
    reminded = destination.deliveries.filter(topic=Topic.EXPIRING, request=OuterRef("pk"))
    expiring = (
        open_requests_for(destination)
        .filter(
            expires_at__gt=now, expires_at__lte=now + timedelta(seconds=settings.HITL_EXPIRY_WARNING_SECONDS)
        )
        # Not before half its time is gone, or a short deadline would be announced twice at once.
        .alias(left=ExpressionWrapper(F("expires_at") - Value(now), DurationField()))
        .filter(~Exists(reminded), left__lte=Value(now) - F("created_at"))
    )
    for request_id in expiring.values_list("pk", flat=True)[:_BATCH]:
        yield Delivery(destination=destination, topic=Topic.EXPIRING, request_id=request_id)


def open_requests_for(destination: Destination) -> QuerySet[Request]:
    risks = Risk.values[Risk.values.index(destination.min_risk) :]
    requests = Request.objects.filter(decided_at=None, risk__in=risks)
    return requests.filter(access.addressed_to(destination.teams)) if destination.teams else requests


def finished_deliveries(before: datetime) -> QuerySet[Delivery]:
    """Not those of an open request: its row is what keeps a channel from being told twice."""
    done = Delivery.objects.filter(
        state__in=[DeliveryState.SENT, DeliveryState.SKIPPED], queued_at__lt=before
    )
    return done.exclude(request__status=RequestStatus.PENDING)


def prune_deliveries(before: datetime) -> int:
    ids = list(finished_deliveries(before).values_list("pk", flat=True))
    for at in range(0, len(ids), _BATCH):
        with transaction():
            Delivery.objects.filter(pk__in=ids[at : at + _BATCH]).delete()
    return len(ids)
