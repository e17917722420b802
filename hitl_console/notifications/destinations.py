"""What admins do with destinations."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import IntegrityError
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log, query
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, NotFound, invalid_field
from hitl_console.base.values import clean_name, clean_text, normalized
from hitl_console.core.masking import MASK
from hitl_console.core.models import Risk
from hitl_console.notifications import channels, sending, webhooks
from hitl_console.notifications.models import TOPICS, Delivery, DeliveryState, Destination, Medium
from hitl_console.notifications.slack import posting, setup

_URL_CHARACTERS = 4000
_DOING = "Managing destinations"
_OVERLAP = timedelta(hours=24)
_SIGNING_SECRET = consent.Secret("signing secret", lambda _, destination: destination.secret_signing_key)
_TESTS = {
    Medium.WEBHOOK.value: webhooks.send_test,
    Medium.CHANNEL.value: channels.send_test,
    Medium.SLACK.value: posting.send_test,
}


def add_destination(
    *,
    actor: Actor,
    medium: str,
    name: str,
    topics: Collection[str],
    url: str = "",
    slack_channel: str = "",
    teams: Collection[str] = (),
    min_risk: str = Risk.LOW,
) -> Destination:
    """It hears of what happens from now on. The caller shows a webhook's signing key, once."""
    actor.require(Role.ADMIN, _DOING)
    name = clean_name(name, "name", required=True)
    if medium == Medium.SLACK:
        url, slack_channel = "", setup.clean_channel(slack_channel)
    else:
        url, slack_channel = _clean_url(url), ""
    if not topics or not set(topics) <= set(TOPICS[medium]):
        raise invalid_field("topics", "Choose at least one of these to send.")
    if min_risk not in Risk.values:
        raise invalid_field("min_risk", f"Choose a risk from {', '.join(Risk.values)}.")
    return _add(
        actor=actor,
        name=name,
        medium=medium,
        service=f"Slack app in {slack_channel}" if slack_channel else service_of(medium, url),
        slack_channel=slack_channel,
        secret_url=url,
        topics=[topic.value for topic in TOPICS[medium] if topic in topics],
        teams=sorted({clean_name(normalized(team), "teams") for team in teams}),
        min_risk=min_risk,
    )


@consent.guarded("add_destination", _SIGNING_SECRET)
def _add(*, actor: Actor, **fields: Any) -> Destination:
    """Apart from the checks of the address, which are too slow to repeat in an approval's transaction."""
    destination = Destination(**fields, cursor=query.last_seq())
    name, is_webhook = destination.name, destination.medium == Medium.WEBHOOK
    destination.secret_signing_key = webhooks.new_signing_key() if is_webhook else ""
    try:
        with transaction():
            workspace = setup.lock_app().workspace_id if destination.medium == Medium.SLACK else ""
            destination.save()
            subject, after = consent.subject_of("destinations", "new", name), _shown(destination)
            remark = "The content of requests will be sent there."
            unseen = [destination.secret_url, workspace]
            consent.review(
                actor, consent.Proposed(f"Add the destination {name}", subject, {}, after, remark, unseen)
            )
            _record("destination.added", actor, destination)
    except IntegrityError:
        message = f"There is already a destination named {name}."
        raise Conflict("destination_exists", message, fields={"name": message}) from None
    return destination


def service_of(medium: str, url: str) -> str:
    """The service's name, if the address is valid. The first call for a channel loads Apprise, slowly."""
    return (webhooks if medium == Medium.WEBHOOK else channels).service_of(_clean_url(url))


@consent.guarded("remove_destination")
def remove_destination(*, actor: Actor, destination_id: int) -> Destination:
    """What it had not yet been sent goes with it."""
    with transaction():
        destination = _to_manage(actor, Destination.objects.select_for_update(), destination_id)
        # It may be how the other admins, or an auditor's program, hear of what happens.
        summary, subject = f"Remove the destination {destination.name}", _subject(destination)
        consent.review(actor, consent.Proposed(summary, subject, _shown(destination), {}))
        _record("destination.removed", actor, destination)
        destination.delete()
    return destination


def send_test(*, actor: Actor, destination_id: int) -> str:
    """Send a test now, from this process. Gives why it failed, or nothing."""
    destination = _to_manage(actor, Destination.objects.all(), destination_id)
    error = str(sending.attempt(destination, partial(_TESTS[destination.medium], destination)) or "")
    with transaction():
        tested, now = Destination.objects.filter(pk=destination.pk), clock.now()
        if error:
            tested.update(test_error=error)
        else:
            tested.update(failures_in_a_row=0, test_error="", paused_until=now, last_sent_at=now)
        _record("destination.tested", actor, destination, outcome="failed" if error else "succeeded")
    return error


def retry_failures(*, actor: Actor, destination_id: int) -> int:
    """Make all that failed due now, given up or not, with its full time to keep trying.

    A stopped webhook resumes, and is sent what happened meanwhile.
    """
    with transaction():
        destination = _to_manage(actor, Destination.objects.select_for_update(no_key=True), destination_id)
        now = clock.now()
        unsent = destination.deliveries.filter(state__in=[DeliveryState.PENDING, DeliveryState.FAILED])
        count = unsent.exclude(error="").update(state=DeliveryState.PENDING, queued_at=now, due_at=now)
        destination.paused_until, destination.is_stopped = now, False
        destination.save(update_fields=["paused_until", "is_stopped"])
        _record("destination.retried", actor, destination)
    return count


@consent.guarded("rotate_signing_key", _SIGNING_SECRET)
def rotate_signing_key(*, actor: Actor, destination_id: int) -> Destination:
    """The caller shows the new key, once. During an overlap, only the new key is replaced.

    Otherwise an admin who lost the new key and rotated again would drop the one that the receiver uses.
    """
    with transaction():
        destination = _lock_webhook(actor, destination_id)
        after = f"a new one for {actor.name} to pass on, and for a day the old one too"
        _review_secret(actor, destination, "Rotate the signing secret", MASK, after)
        if not destination.is_in_overlap:
            destination.secret_old_signing_key = destination.secret_signing_key
        destination.secret_signing_key = webhooks.new_signing_key()
        destination.overlap_ends_at = clock.now() + _OVERLAP
        destination.save(update_fields=["secret_signing_key", "secret_old_signing_key", "overlap_ends_at"])
        _record("destination.secret_rotated", actor, destination)
    return destination


@consent.guarded("end_overlap")
def end_overlap(*, actor: Actor, destination_id: int) -> None:
    with transaction():
        destination = _lock_webhook(actor, destination_id)
        if destination.is_in_overlap:
            # A receiver that still uses it would refuse every call.
            _review_secret(actor, destination, "Drop the old signing secret", "old and new", "only the new")
            destination.secret_old_signing_key, destination.overlap_ends_at = "", None
            destination.save(update_fields=["secret_old_signing_key", "overlap_ends_at"])
            _record("destination.old_secret_dropped", actor, destination)


def list_destinations(actor: Actor) -> QuerySet[Destination]:
    """Without their secrets, and with how many deliveries are `waiting` and `given_up`."""
    actor.require(Role.AUDITOR, "Reading destinations")
    return Destination.objects.defer("secret_url", "secret_signing_key", "secret_old_signing_key").annotate(
        waiting=_count_of(DeliveryState.PENDING), given_up=_count_of(DeliveryState.FAILED)
    )


def get_destination(actor: Actor, destination_id: int) -> Destination:
    return _one(list_destinations(actor), destination_id)


def recent_failures(destination: Destination, limit: int = 50) -> QuerySet[Delivery]:
    failed = (
        destination.deliveries.exclude(error="")
        .select_related("event", "slack_message")
        .defer("event__payload")
    )
    return failed.order_by("-attempted_at", "-pk")[:limit]


def _count_of(state: str) -> Coalesce:
    deliveries = Delivery.objects.filter(destination=OuterRef("pk"), state=state)
    return Coalesce(Subquery(deliveries.values("destination").annotate(count=Count("*")).values("count")), 0)


def _to_manage(actor: Actor, destinations: QuerySet[Destination], destination_id: int) -> Destination:
    actor.require(Role.ADMIN, _DOING)
    return _one(destinations, destination_id)


def _lock_webhook(actor: Actor, destination_id: int) -> Destination:
    hooks = Destination.objects.filter(medium=Medium.WEBHOOK).select_for_update(no_key=True)
    return _to_manage(actor, hooks, destination_id)


def _one(destinations: QuerySet[Destination], destination_id: int) -> Destination:
    if destination := destinations.filter(pk=destination_id).first():
        return destination
    raise NotFound("destination")


def _clean_url(url: str) -> str:
    url = clean_text(url, "url", required=True, limit=_URL_CHARACTERS)
    if " " in url or not url.isprintable():
        message = "Give one address, with no spaces or invisible characters. Write a space in it as %20."
        raise invalid_field("url", message)
    return url


def _review_secret(actor: Actor, webhook: Destination, doing: str, before: str, after: str) -> None:
    sides = [_shown(webhook) | {"signing secret": side} for side in (before, after)]
    summary, subject = f"{doing} of {webhook.name}", _subject(webhook, "secret")
    consent.review(
        actor, consent.Proposed(summary, subject, sides[0], sides[1], "", webhook.secret_signing_key)
    )


def _subject(destination: Destination, *part: str) -> str:
    return consent.subject_of("destinations", destination.pk, *part)


def _shown(destination: Destination) -> dict[str, Any]:
    return _described(destination) | {"address": destination.secret_url and MASK}


def _described(destination: Destination) -> dict[str, Any]:
    return {
        "destination": destination.name,
        "medium": destination.medium,
        "service": destination.service,
        "topics": destination.topics,
        "teams": destination.teams,
        "min_risk": destination.min_risk,
    }


def _record(kind: str, actor: Actor, destination: Destination, outcome: str = "") -> None:
    log.record(kind, actor, _described(destination), outcome=outcome)
