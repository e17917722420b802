"""Posting a request's message and keeping it true. Each delivery is one call to Slack at most."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hitl_console.base.db import transaction
from hitl_console.base.values import digest
from hitl_console.core.models import Request
from hitl_console.core.requests import progress, turns
from hitl_console.notifications import links, messages
from hitl_console.notifications.models import Delivery, Destination, SlackApp, SlackMessage
from hitl_console.notifications.sanitizing import sanitize
from hitl_console.notifications.slack import api, blocks


def prepare(destination: Destination, delivery: Delivery) -> Callable[[], None] | None:
    """The call that this delivery needs, if any. It shows the request as it is now, not as it was queued."""
    is_update = delivery.slack_message_id is not None
    which = {"pk": delivery.slack_message_id} if is_update else {"request": delivery.request_id}
    message = destination.slack_messages.filter(**which).first()
    if message is None or (is_update and not message.ts):
        return None
    request = Request.objects.select_related("owner", "run").get(pk=message.request_id)
    is_their_turn = not destination.teams or turns.is_turn_of(request, destination.teams)
    if is_update:
        shown = blocks.message(request, is_their_turn=is_their_turn)
        if digest(shown) == message.digest:
            return None
        # If the reply is lost, nobody knows what the message shows.
        _store(message, digest="")
        return partial(_update, _token(), message, shown)
    if not request.is_pending or request.is_overdue or not is_their_turn:
        return None
    if not message.ts:
        return partial(_post, _token(), destination, message, blocks.message(request))
    if delivery.topic in messages.ALERTS:
        return partial(_remind, _token(), message, messages.ALERTS[delivery.topic])
    if delivery.event_id:
        return partial(
            _remind,
            _token(),
            message,
            f"Now needs {sanitize(progress.still_needed(request, only_now=True), 200)}",
        )
    return None


def send_test(destination: Destination) -> None:
    text = (
        "Requests that need a person will be posted here."
        f" To decide them in Slack, link your account at {links.slack_account()}"
    )
    api.call(_token(), "chat.postMessage", channel=destination.slack_channel, **blocks.words(text))


def _post(token: str, destination: Destination, message: SlackMessage, shown: dict[str, Any]) -> None:
    posted = api.call(token, "chat.postMessage", channel=destination.slack_channel, **shown)
    _store(message, channel_id=posted["channel"], ts=posted["ts"], digest=digest(shown))


def _update(token: str, message: SlackMessage, shown: dict[str, Any]) -> None:
    where = {"channel": message.channel_id, "ts": message.ts}
    try:
        api.call(token, "chat.update", **where, text=shown["text"], blocks=shown["blocks"], parse="none")
    except api.Refused as refusal:
        # If someone deleted the message, nothing is left to correct.
        if refusal.code != "message_not_found":
            raise
    _store(message, digest=digest(shown))


def _remind(token: str, message: SlackMessage, alert: str) -> None:
    """An update notifies nobody, so this is a reply. It has no agent's text, so it never needs erasing."""
    where = {"channel": message.channel_id, "thread_ts": message.ts, "reply_broadcast": True}
    api.call(
        token, "chat.postMessage", **where, **blocks.words(f"{alert}: {links.request(message.request_id)}")
    )


def _store(message: SlackMessage, **fields: str) -> None:
    with transaction():
        SlackMessage.objects.filter(pk=message.pk).update(**fields)


def _token() -> str:
    return SlackApp.objects.get().secret_bot_token
