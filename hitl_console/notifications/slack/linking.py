"""Linking a Slack account to a console user.

A code goes from the console to Slack, and a number comes back from Slack to the console. So only someone
who is signed in to both can finish. A single link or code would not do: a person who was talked into
opening or sending someone else's would be linked to that someone.
"""

import re
import secrets
from datetime import timedelta

from django.db.models import QuerySet

from hitl_console.accounts import consent, policy
from hitl_console.accounts.actors import Actor, actor_for
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, Problem, invalid_field
from hitl_console.base.values import normalized, storable
from hitl_console.notifications import links
from hitl_console.notifications.models import SlackLink, SlackLinkAttempt
from hitl_console.notifications.slack import setup

VIA = "slack"

_LIFETIME = timedelta(minutes=10)
_WRONG_NUMBERS = 5
# No letters that look like digits.
_CODE_CHARACTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


def begin(*, actor: Actor) -> None:
    # A link outlives the session, so a browser that was left open must not be enough to make one.
    if not actor.may_approve_high_risk:
        raise Forbidden("recent_sign_in_required", "Linking a Slack account takes a recent sign-in.")
    assert actor.user_id is not None
    code = "-".join("".join(secrets.choice(_CODE_CHARACTERS) for _ in range(4)) for _ in range(3))
    with transaction():
        app = setup.lock_app()
        _require_no_link(actor)
        SlackLinkAttempt.objects.filter(user=actor.user_id).delete()
        SlackLinkAttempt.objects.create(
            app=app, user_id=actor.user_id, secret_code=code, expires_at=clock.now() + _LIFETIME
        )


def take_code(code: str, slack_id: str, slack_name: str) -> SlackLinkAttempt:
    """The first Slack account that sends a code keeps it. Show the attempt's number to that account only."""
    with transaction():
        setup.lock_app()
        _require_unlinked(slack_id)
        attempt = next((each for each in _live_attempts() if _same(code, each.secret_code)), None)
        if attempt is None:
            message = f"That code is wrong or has expired. Get a new one at {links.slack_account()}"
            raise Conflict("unknown_code", message)
        if attempt.slack_id not in ("", slack_id):
            message = f"Another Slack account has used that code. Start again at {links.slack_account()}"
            raise Conflict("code_used", message)
        attempt.slack_id, attempt.slack_name = slack_id, storable(slack_name)
        attempt.secret_number = attempt.secret_number or f"{secrets.randbelow(10**6):06}"
        attempt.save()
    return attempt


def finish(*, actor: Actor, number: str) -> SlackLink:
    with transaction():
        setup.lock_app()
        attempt = attempt_of(actor)
        if attempt is None or not attempt.slack_id:
            raise Conflict("no_attempt", "No link is waiting for a number. It may have expired: start again.")
        if _same(number, attempt.secret_number):
            return _link(actor=actor, slack_id=attempt.slack_id, slack_name=attempt.slack_name)
        attempt.wrong_numbers += 1
        attempt.save()
    # After the commit, so that the wrong guess is counted.
    raise _wrong_number(attempt)


@consent.guarded("link_slack")
def _link(*, actor: Actor, slack_id: str, slack_name: str) -> SlackLink:
    """An admin's link waits for a second admin, as its clicks would decide for every team."""
    assert actor.user_id is not None
    app = setup.lock_app()
    _require_unlinked(slack_id)
    _require_no_link(actor)
    link = app.links.create(user_id=actor.user_id, slack_id=slack_id, slack_name=slack_name)
    SlackLinkAttempt.objects.filter(user=actor.user_id).delete()
    summary, subject = (
        f"Link a Slack account to {actor.name}",
        consent.subject_of("people", link.user_id, "slack"),
    )
    after = {"name": actor.name, "workspace": app.workspace_id, "in Slack": slack_name, "Slack id": slack_id}
    consent.review(actor, consent.Proposed(summary, subject, {}, after), loosens=actor.has(Role.ADMIN))
    _record("user.slack_linked", actor, link)
    return link


def unlink(*, actor: Actor, user_id: int) -> None:
    """It also drops a link that was begun."""
    if user_id != actor.user_id:
        actor.require(Role.ADMIN, "Unlinking another person's Slack account")
    with transaction():
        app = setup.lock_app()
        SlackLinkAttempt.objects.filter(user=user_id).delete()
        if link := app.links.filter(user=user_id).first():
            _record("user.slack_unlinked", actor, link)
            link.delete()


def link_of(actor: Actor) -> SlackLink | None:
    return SlackLink.objects.filter(user=actor.user_id).first()


def attempt_of(actor: Actor) -> SlackLinkAttempt | None:
    return _live_attempts().filter(user=actor.user_id).first()


def list_links(actor: Actor) -> QuerySet[SlackLink]:
    actor.require(Role.AUDITOR, "Reading who has linked Slack")
    return SlackLink.objects.select_related("user").order_by("user__username")


def actor_of(slack_id: str) -> Actor:
    """The person behind a Slack account of the app's workspace, with the rights that they have now."""
    link = SlackLink.objects.select_related("user").filter(slack_id=slack_id).first()
    if link is None:
        message = f"Your Slack account is not linked to the console. Link it at {links.slack_account()}"
        raise Forbidden("not_linked", message)
    if not link.user.is_active:
        raise Forbidden("user_deactivated", "Your account in the console is deactivated.")
    if reason := policy.why_stopped(link.user):
        raise reason
    return actor_for(link.user, VIA)


def _live_attempts() -> QuerySet[SlackLinkAttempt]:
    live = SlackLinkAttempt.objects.filter(expires_at__gt=clock.now(), wrong_numbers__lt=_WRONG_NUMBERS)
    return live.select_related("user")


def _same(typed: str, secret: str) -> bool:
    """Case, spaces, hyphens and Slack's formatting signs make no difference."""
    one, other = (re.sub("[^a-z0-9]", "", normalized(text)) for text in (typed, secret))
    return secrets.compare_digest(one, other)


def _require_no_link(actor: Actor) -> None:
    if link_of(actor):
        raise Conflict("already_linked", "You have linked a Slack account. Unlink it first.")


def _require_unlinked(slack_id: str) -> None:
    if link := SlackLink.objects.select_related("user").filter(slack_id=slack_id).first():
        message = f"This Slack account is linked to {link.user.username}. They or an admin can unlink it."
        raise Conflict("already_linked", message)


def _wrong_number(attempt: SlackLinkAttempt) -> Problem:
    advice = "Check it" if attempt.wrong_numbers < _WRONG_NUMBERS else "That was the last try, so start again"
    return invalid_field("number", f"That is not the number that Slack showed. {advice}.")


def _record(kind: str, actor: Actor, link: SlackLink) -> None:
    data = {"user": link.user.username, "slack_name": link.slack_name, "slack_id": link.slack_id}
    log.record(kind, actor, data)
