"""Which calls of a coding session a standing approval covers.

A request is in a session if an agent that runs elsewhere sent `context.session`. Any caller can send any id,
so a session is that id together with its user and its agent.
"""

import posixpath
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils.crypto import salted_hmac

from hitl_console.base import clock, sql
from hitl_console.base.values import digest, normalized, whole_numbers
from hitl_console.core.models import Effect, Request, Rule, Source
from hitl_console.core.models.rules import Reach
from hitl_console.core.rules import policy

LIFETIME = timedelta(hours=12)
# In these tools of Claude Code, `description` only labels the command. In any other, it may be the content.
_SHELLS = ("Bash", "Monitor", "PowerShell")


def key_of(owner_id: int | None, agent: str, session: str) -> str:
    return _keyed([owner_id, normalized(agent), session])


def session_of(request: Request) -> str | None:
    session = request.raw_context.get("session") if request.source == Source.EXTERNAL else None
    return key_of(request.owner_id, request.agent, session) if session and isinstance(session, str) else None


def reaches_offered(request: Request) -> list[Reach]:
    """What an approver of this request may allow for the rest of its session."""
    is_held_on_purpose = any(not rule["error"] for rule in request.rules)
    if is_held_on_purpose or not (request.terms.takes_one_plain_approval and session_of(request)):
        return []
    may_be_meant = any(rule["effect"] in (Effect.DENY, Effect.REQUIRE) for rule in request.rules)
    return [Reach.CALL] if may_be_meant else [Reach.CALL, Reach.TOOL]


def bounds(request: Request, reach: str) -> dict[str, Any]:
    """The fields that keep a new standing approval to this request's session."""
    shown = {rule["id"] for rule in request.rules}
    broken = policy.judge_again(request).broken if reach == Reach.CALL else []
    return {
        "session": session_of(request),
        "reach": reach,
        "covered": _covered(request, reach),
        "unevaluated": [_wording(rule) for rule, _ in broken if rule.pk in shown],
        "given_on": request,
        "ends_at": clock.now() + LIFETIME,
    }


def approvals_for(request: Request, verdict: policy.Verdict) -> list[Rule]:
    """Those that cover the call. Whether their givers could approve it is for the caller to check."""
    session = session_of(request)
    if not session or verdict.having(Effect.REQUIRE) or not request.terms.takes_one_plain_approval:
        return []
    # An allow rule could only have let the call through. Any other may have been meant to stop it, so a
    # person must have seen that rule fail on this very call.
    doubts = {_wording(rule) for rule, _ in verdict.broken if rule.effect != Effect.ALLOW}
    covered = [_covered(request, reach) for reach in Reach]
    given = sql.select(Rule, session=session, covered=covered, ends_at__gt=clock.now(), order_by="id")
    return [rule for rule in given if doubts <= set(rule.unevaluated)]


def drop_lapsed() -> None:
    if lapsed := sql.select(Rule, ends_at__lte=clock.now(), only="id"):
        Rule.objects.filter(pk__in=[rule.pk for rule in lapsed]).delete()


def _covered(request: Request, reach: str) -> str:
    context, arguments = request.raw_context, request.raw_arguments
    tool = [session_of(request), context.get("project"), request.beneficiary, request.tool, request.activity]
    if reach == Reach.TOOL:
        return _keyed(tool)
    if request.call_name in _SHELLS and "command" in arguments:
        arguments = {name: value for name, value in arguments.items() if name != "description"}
    # The context has the working folder, and where the call's paths lead.
    return _keyed([*tool, whole_numbers(arguments), {**context, "paths": _links_in(context)}])


def _links_in(context: dict[str, Any]) -> Any:
    """The hook's `paths` that lead elsewhere than they say. The others come and go with the call's files."""
    paths = context.get("paths", {})
    if not (isinstance(paths, dict) and all(isinstance(each, dict) for each in paths.values())):
        return paths
    folder = str(paths.get(".", {}).get("real", context.get("cwd")))
    return {
        name: each.get("real")
        for name, each in paths.items()
        if name == "." or each.get("real") != posixpath.normpath(posixpath.join(folder, name))
    }


def _wording(rule: Rule) -> str:
    return digest([rule.pk, rule.effect, rule.condition])


def _keyed(value: list[Any]) -> str:
    """With a key, so that nobody who reads the database can test guesses at a masked value."""
    return salted_hmac("session", digest(value), settings.HITL_AUDIT_KEYS[0], algorithm="sha256").hexdigest()
