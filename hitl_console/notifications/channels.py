"""Messages to people, through Apprise."""

import logging
import re
import threading
from concurrent.futures import Future
from contextvars import copy_context

import apprise
from django.conf import settings

from hitl_console.base.errors import invalid_field
from hitl_console.notifications import failures, links
from hitl_console.notifications.messages import Message
from hitl_console.notifications.models import Destination

# Apprise's log quotes addresses and tokens. It is read for the cause of a failure, and goes nowhere else.
apprise.logger.propagate = False
apprise.logger.setLevel(logging.DEBUG)


def service_of(url: str) -> str:
    """The service's name. Even the host of an Apprise address can be a token."""
    if (service := _load(url)) is not None:
        return str(service.service_name)
    message = (
        "Apprise cannot use this address. It should look like mailtos://user:password@example.com,"
        " or be the incoming webhook address that Slack, Teams or Discord gave you."
    )
    raise invalid_field("url", message)


def send_message(destination: Destination, message: Message) -> None:
    # Not Apprise's own time limit: that runs in one small pool, which a few stuck services would fill.
    outcome: Future[None] = Future()

    def send() -> None:
        try:
            _notify(destination.secret_url, message)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=copy_context().run, args=[send], daemon=True).start()
    try:
        outcome.result(settings.HITL_DELIVERY_TIMEOUT_SECONDS)
    except TimeoutError:
        raise failures.timed_out() from None


def send_test(destination: Destination) -> None:
    body = f"Requests that need a person will be announced here.\n{links.inbox()}"
    send_message(destination, Message("Test from HITL Console", body))


def _notify(url: str, message: Message) -> None:
    service = _load(url)
    if service is None:
        raise failures.SendFailed("This version of Apprise cannot use the address. Add it again.")
    # Declared as text, the body is escaped for services that read markup.
    with apprise.Apprise(service).notify(
        message.body, message.title, body_format=apprise.NotifyFormat.TEXT, log_level=logging.DEBUG
    ) as result:
        if not result:
            raise _failure(result)


def _load(url: str) -> apprise.NotifyBase | None:
    asset = apprise.AppriseAsset(
        app_id="HITL Console",
        app_desc="HITL Console",
        app_url=links.inbox(),
        image_url_mask="",
        image_url_logo="",
        http_redirects=False,
        service_timeout=0,
    )
    return apprise.Apprise.instantiate(url, asset=asset)


def _failure(result: apprise.AppriseResult) -> failures.SendFailed:
    said = "\n".join(
        entry.message
        for entry in result.logs()
        if entry.level in ("WARNING", "ERROR") or entry.message.startswith("Socket Exception")
    )
    status = re.search(r"error=(\d{3})\b", said)
    return failures.answered(int(status[1])) if status else failures.described(said)
