"""The Socket Mode connection, over which clicks arrive.

Slack allows an app only ten connections, so one worker holds it, under a claim that lapses if it dies.
"""

import logging
import threading
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from django.db import DatabaseError, InterfaceError

from hitl_console.base import clock, sql
from hitl_console.base.db import connection, release_connection, transaction
from hitl_console.notifications.failures import SendFailed
from hitl_console.notifications.models import SlackApp
from hitl_console.notifications.retries import back_off
from hitl_console.notifications.slack import api, clicks

if TYPE_CHECKING:
    from slack_sdk.socket_mode import SocketModeClient

logger = logging.getLogger(__name__)

_CLAIM = timedelta(seconds=20)
_RENEW_SECONDS = 5.0
_WATCH_SECONDS = 0.2
# slack_sdk closes a silent connection after four pings without an answer.
_PING_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 60


def claim() -> SlackApp | None:
    """Become the app's one listener, among all workers."""
    if not sql.first(SlackApp, claimed_until__lte=clock.now(), only="id"):
        return None
    free = SlackApp.objects.filter(claimed_until__lte=clock.now())
    with transaction():
        claimed = free.update(listener=uuid4(), claimed_until=clock.now() + _CLAIM, connected=False)
        return SlackApp.objects.get() if claimed else None


def listen(app: SlackApp, stop: threading.Event) -> None:
    """Take clicks until the connection drops or the claim is lost. The next claim connects anew."""
    # Late for the same reason as in `api`.
    from slack_sdk.socket_mode import SocketModeClient

    client = SocketModeClient(
        app.secret_app_token,
        api.SILENT_LOG,
        api.new_client(app.secret_bot_token),
        auto_reconnect_enabled=False,
        ping_interval=_PING_SECONDS,
    )
    client.socket_mode_request_listeners.append(partial(_receive, app))
    try:
        _connect(app, client)
        _stay(app, client, stop)
        _update(app, connected=False, claimed_until=clock.now())
    except SendFailed as failure:
        logger.warning("Connecting to Slack failed. %s", failure)
        pause = max(back_off(app.failures_in_a_row, _LONGEST_PAUSE_SECONDS), failure.retry_after)
        failures = app.failures_in_a_row + 1
        _update(app, error=str(failure), failures_in_a_row=failures, claimed_until=clock.now() + pause)
    finally:
        client.close()


def _connect(app: SlackApp, client: "SocketModeClient") -> None:
    # Asked for here, because after a 429 slack_sdk would sleep through the claim.
    client.wss_uri = api.call(app.secret_app_token, "apps.connections.open")["url"]
    client.connect()
    if not client.is_connected():
        raise SendFailed("Slack's WebSocket could not be opened. A firewall or proxy may be blocking it.")


def _stay(app: SlackApp, client: "SocketModeClient", stop: threading.Event) -> None:
    renew_at = 0.0
    while _is_open(client) and not stop.is_set():
        if time.monotonic() >= renew_at:
            renew_at, until = time.monotonic() + _RENEW_SECONDS, clock.now() + _CLAIM
            try:
                if not _update(app, connected=True, error="", failures_in_a_row=0, claimed_until=until):
                    return
            except (DatabaseError, InterfaceError):
                # Stay connected, so that people who click are told that it failed.
                connection().close()
        stop.wait(_WATCH_SECONDS)


def _is_open(client: Any) -> bool:
    # slack_sdk holds this lock while it swaps connections, which Slack asks for every few hours.
    if not client.connect_operation_lock.acquire(blocking=False):
        return True
    try:
        # It takes a closed socket for open, and reads it in a busy loop, until five pings have failed.
        return client.is_connected() and not client.current_session.consecutive_check_state_error_count
    finally:
        client.connect_operation_lock.release()


def _receive(app: SlackApp, client: Any, envelope: Any) -> None:
    from slack_sdk.errors import SlackClientNotConnectedError
    from slack_sdk.socket_mode.response import SocketModeResponse

    def acknowledge(reply: clicks.Payload | None) -> None:
        # The person did click, so it counts even if the connection has just dropped.
        with suppress(SlackClientNotConnectedError):
            client.send_socket_mode_response(SocketModeResponse(envelope.envelope_id, reply))

    try:
        clicks.handle(app, envelope.type, envelope.payload, acknowledge)
    except Exception as error:
        logger.error("An envelope from Slack could not be read (%s).", type(error).__name__)
    finally:
        connection().close()


def _update(app: SlackApp, **fields: Any) -> bool:
    """False if the claim is another's now."""
    with transaction():
        is_mine = SlackApp.objects.filter(listener=app.listener).update(**fields)
    release_connection()
    return bool(is_mine)
