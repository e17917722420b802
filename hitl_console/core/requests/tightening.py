"""Changing a request's terms after it was opened: for a newer rule, or when an admin reassigns it."""

from copy import copy
from dataclasses import replace
from datetime import UTC
from uuid import UUID

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts import consent
from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.accounts.models import Role, Team
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, invalid_field
from hitl_console.base.values import normalized, storable
from hitl_console.core import content
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.events import record
from hitl_console.core.locks import lock_request
from hitl_console.core.models import DaySummary, Effect, Kind, Request, Risk
from hitl_console.core.requests import assignments, closing, counting, stages
from hitl_console.core.rules import policy, routing
from hitl_console.core.terms import Terms


def tighten(request: Request, verdict: policy.Verdict) -> None:
    """Add what the rules now demand to the locked request, which is pending or an unused approval."""
    if not verdict.tightening:
        return
    before, teams_before, audience = (request.terms, request.rules), list(request.teams), request.audience
    demanded = verdict.tighten(Terms(Risk.LOW))
    if not request.is_pending or request.kind == Kind.RECOVERY:
        demanded = replace(demanded, expires_in=None)
    if not request.is_pending:
        too_late = (replace(each, escalate_to="", escalate_after=None) for each in demanded.demands)
        demanded = replace(demanded, demands=tuple(too_late))
    if request.expires_at and demanded.expires_in:
        request.expires_at = min(request.expires_at, clock.now() + demanded.expires_in)
    stages.set_terms(request, request.terms.tightened(demanded))
    known = {rule["id"] for rule in request.rules if rule["effect"] == Effect.REQUIRE}
    if new := {rule.pk for rule in verdict.tightening} - known:
        added = content.applied_rules(request, verdict)
        request.rules = [*request.rules, *(rule for rule in added if rule["id"] in new)]

    if (request.terms, request.rules) != before:
        sql.update(request, "risk", "audience", "use_within", "forbid_self_approval", "expires_at", "rules")
        counting.count_again(request)
        actions.follow_use_within(request)
        _announce(request, teams_before)
    if request.decided_at and request.audience != audience:
        # Insights' summary of that day says who sees it.
        DaySummary.objects.filter(day=request.decided_at.astimezone(UTC).date()).delete()


def reroute(request: Request) -> None:
    """Hand the locked, pending request to the teams that the routes now give it."""
    before, route = (list(request.teams), request.rules), routing.route_of(request)
    stages.set_terms(request, request.terms, route.teams)
    request.rules = [each for each in request.rules if each["effect"] != Effect.ROUTE]
    request.rules += content.route_faults(request, route)
    if (list(request.teams), request.rules) != before:
        sql.update(request, "audience", "rules")
        counting.count_again(request)
        _announce(request, before[0])


def _announce(request: Request, teams_before: list[str]) -> None:
    data = {"summary": request.summary, "teams_before": teams_before, **stages.terms_for_event(request)}
    record("request.tightened", SYSTEM, request, data)
    assignments.end_if_lapsed(request)


@consent.guarded("reassign")
def reassign(*, actor: Actor, request_id: UUID, team: str) -> Request:
    """Hand a pending request to another team, or with no team to every operator. Later stages stay."""
    actor.require(Role.ADMIN, "Reassigning a request")
    team = storable(normalized(team))
    if team and not Team.objects.filter(name=team).exists():
        raise invalid_field("team", f"There is no team {team!r}.")
    with transaction():
        request = lock_request(request_id)
        closing.require_pending(request)
        if request.is_change:
            raise Conflict("not_reassignable", "An admin's change stays with the other admins.")
        before, deciders = list(request.teams), _deciders(request)
        for stage in stages.in_their_turn(request):
            stage.reassigned_to = None if stage.teams == [team] * bool(team) and not stage.routed_to else team
        _review(actor, request, team, deciders)
        counting.count_again(request)
        record("request.reassigned", actor, request, {"before": before, "after": list(request.teams)})
        assignments.end_if_lapsed(request)
    return request


def _deciders(request: Request) -> list[tuple[str, ...]]:
    """For each stage. No team means any operator."""
    nameless = (ADMINS_ONLY,) if request.for_requester else ()
    return [request.deciding_teams(stage) or nameless for stage in request.stages]


def _review(actor: Actor, request: Request, team: str, before: list[tuple[str, ...]]) -> None:
    """It loosens control if a stage goes to people whom neither the code, a rule nor a route named for it."""
    unmoved = copy(request)
    unmoved.stages = [copy(stage) for stage in request.stages]
    for stage in unmoved.stages:
        stage.reassigned_to = None
    after = _deciders(request)
    loosens = any(
        demanded and new != old and not (new and set(new) <= set(demanded))
        for demanded, old, new in zip(_deciders(unmoved), before, after, strict=True)
    )

    def shown(deciders: list[tuple[str, ...]]) -> dict[str, str]:
        listed = {f"stage {at}": " or ".join(teams) or "any operator" for at, teams in enumerate(deciders, 1)}
        return {"request": str(request.pk), "call": request.call_name, **listed}

    summary = f"Reassign a request of {request.agent} to {team or 'any operator'}"
    subject = consent.subject_of("requests", request.pk, "team")
    proposed = consent.Proposed(summary, subject, shown(before), shown(after), unseen=request.version)
    consent.review(actor, proposed, loosens=loosens)
