"""Connecting the console to its Slack app."""

import re
from pathlib import Path
from typing import Any

from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, invalid_field
from hitl_console.base.values import storable
from hitl_console.core.masking import MASK
from hitl_console.notifications.failures import SendFailed
from hitl_console.notifications.models import Destination, Medium, SlackApp
from hitl_console.notifications.slack import api

MANIFEST = Path(__file__).with_name("manifest.json")

_DOING = "Managing the Slack app"
_CHANNEL_ID = re.compile(r"(?:https://\S+/)?([CG](?=[A-Z]*\d)[A-Z0-9]{8,20})(?:[/?]\S*)?")
_CHANNEL_NAME = re.compile(r"#? ?([\w-]{1,80})")


def get_app() -> SlackApp | None:
    """Without its tokens."""
    return SlackApp.objects.defer("secret_bot_token", "secret_app_token").first()


def lock_app() -> SlackApp:
    """Inside a transaction. Changes to the app's channels and links take this lock first."""
    if app := SlackApp.objects.select_for_update(no_key=True).first():
        return app
    raise Conflict("slack_not_connected", "Slack is not connected. An admin connects it under Destinations.")


def connect(*, actor: Actor, bot_token: str, app_token: str) -> SlackApp:
    """Store the app's tokens, or replace them, once Slack has accepted both."""
    actor.require(Role.ADMIN, _DOING)
    bot_token = _clean_token(bot_token, "bot_token", "xoxb-")
    app_token = _clean_token(app_token, "app_token", "xapp-")
    bot = _try_token(bot_token, "bot_token", "auth.test")
    _try_token(app_token, "app_token", "apps.connections.open")
    identity = {"workspace_id": bot["team_id"], "bot_id": bot["user_id"]}
    return _store(actor=actor, identity=identity, name=storable(bot["team"]), tokens=[bot_token, app_token])


@consent.guarded("connect_slack")
def _store(*, actor: Actor, identity: dict[str, str], name: str, tokens: list[str]) -> SlackApp:
    """Apart from the calls to Slack, which an approval's transaction must not wait for."""
    with transaction():
        app, is_new = SlackApp.objects.select_for_update().get_or_create(pk=SlackApp.ONLY, defaults=identity)
        # Links mean nothing in another workspace, and another app could not update the old messages.
        if (app.workspace_id, app.bot_id) != tuple(identity.values()):
            message = "This token is of another workspace or app. To change to it, disconnect Slack first."
            raise invalid_field("bot_token", message)
        shown = {"workspace": name, "workspace id": app.workspace_id}
        proposed = consent.Proposed(
            f"Connect Slack to {name}" if is_new else "Replace Slack's tokens",
            consent.subject_of("destinations", "slack"),
            before={} if is_new else shown | {"tokens": MASK},
            after=shown | {"tokens": f"new, {MASK}"},
            remark="Whoever controls this app is trusted to say who clicked.",
            unseen=[app.secret_bot_token, app.secret_app_token, *tokens],
        )
        consent.review(actor, proposed)
        app.workspace_name, (app.secret_bot_token, app.secret_app_token) = name, tokens
        # The worker that is connected with the old tokens loses its claim.
        app.listener, app.claimed_until = None, clock.now()
        app.connected, app.failures_in_a_row, app.error = False, 0, ""
        app.save()
        log.record("slack.connected", actor, {"name": app.workspace_name, "workspace": app.workspace_id})
    return app


def disconnect(*, actor: Actor) -> None:
    """Forget the tokens and everyone's links."""
    actor.require(Role.ADMIN, _DOING)
    with transaction():
        app = lock_app()
        if Destination.objects.filter(medium=Medium.SLACK).exists():
            raise Conflict("slack_in_use", "Slack still has channels. Remove them under Destinations first.")
        log.record("slack.disconnected", actor, {"name": app.workspace_name, "workspace": app.workspace_id})
        app.delete()


def clean_channel(text: str) -> str:
    """A channel's id or `#name`, from either of those or from a link to it."""
    if found := _CHANNEL_ID.fullmatch(text.strip()):
        return found[1]
    if found := _CHANNEL_NAME.fullmatch(text.strip()):
        return f"#{found[1].lower()}"
    raise invalid_field(
        "slack_channel", "Give one channel: its name, such as #approvals, its ID or its link."
    )


def _clean_token(token: str, field: str, prefix: str) -> str:
    if not re.fullmatch(rf"{prefix}[A-Za-z0-9-]{{1,500}}", token.strip()):
        raise invalid_field(
            field, f"This token starts with {prefix} and has only letters, digits and hyphens."
        )
    return token.strip()


def _try_token(token: str, field: str, method: str) -> Any:
    try:
        return api.call(token, method)
    except SendFailed as failure:
        raise invalid_field(field, f"The token could not be checked. {failure}") from None
