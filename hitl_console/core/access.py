"""Who may see and decide what. Pages, sockets, bulk, the API and commands all ask here."""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from hitl_console.accounts.actors import Actor, actor_for
from hitl_console.accounts.models import Role, User
from hitl_console.base import sql
from hitl_console.base.errors import Forbidden, NotFound, Problem
from hitl_console.base.values import normalized
from hitl_console.core import parts
from hitl_console.core.models import Agent, Kind, OutsideTool, Request, Risk, Run, Source
from hitl_console.core.models.requests import SEVERAL, teams_in

ACTIONS: dict[str, tuple[str, ...]] = {
    Kind.APPROVAL: ("approve", "deny"),
    Kind.QUESTION: ("answer",),
    Kind.RECOVERY: ("retry", "mark_done", "mark_failed"),
}
_NOTHING = Q(pk__in=[])


def visible_requests(actor: Actor) -> QuerySet[Request]:
    if actor.has(Role.AUDITOR):
        return Request.objects.all()
    return Request.objects.filter((_own(actor) & ~Q(source=Source.CHANGE)) | _in_teams(actor))


def inbox_requests(actor: Actor) -> QuerySet[Request]:
    """The requests in the actor's inbox. A requester can read more: all those of their own runs."""
    if actor.has(Role.AUDITOR):
        return Request.objects.all()
    return Request.objects.filter((_own(actor) & Q(for_requester=True)) | _in_teams(actor))


def visible_runs(actor: Actor) -> QuerySet[Run]:
    """An operator sees the runs that asked something of their teams."""
    if actor.has(Role.AUDITOR):
        return Run.objects.all()
    return Run.objects.filter(
        _own(actor) | Exists(Request.objects.filter(_in_teams(actor), run=OuterRef("pk")))
    )


def history_requests(actor: Actor) -> QuerySet[Request]:
    """The requests in the actor's History and Insights."""
    if actor.has(Role.AUDITOR):
        return Request.objects.all()
    actor.require(Role.OPERATOR, "Reading the history")
    # Each audience is named, because an index can find those and cannot find a pattern.
    teams = ["", *actor.teams]
    shared = Request.objects.filter(audience__startswith=SEVERAL).values_list("audience", flat=True)
    return Request.objects.filter(
        audience__in=[*teams, *(each for each in shared.distinct() if is_in_audience(actor, each))]
    )


def is_in_audience(actor: Actor, audience: str) -> bool:
    return actor.has(Role.OPERATOR) and any(not team or team in actor.teams for team in teams_in(audience))


def can_see(actor: Actor, request: Request) -> bool:
    """The same check as `visible_requests`, for a request that is already loaded."""
    return actor.has(Role.AUDITOR) or owns(actor, request) or _addressed(actor, request)


def is_in_inbox(actor: Actor, request: Request) -> bool:
    """The same check as `inbox_requests`, for a request that is already loaded."""
    return actor.has(Role.AUDITOR) or _asked_as_requester(actor, request) or _addressed(actor, request)


def addressed_to(teams: Collection[str]) -> Q:
    """Matches the requests that these teams' operators see. "" stands for any operator."""
    lines = (Q(audience__contains=f"\n{json.dumps(team)}\n") for team in teams)
    return Q(audience__in=teams) | (Q(audience__startswith=SEVERAL) & Q(*lines, _connector=Q.OR))


def get_request(actor: Actor, request_id: UUID, *, with_result: bool = False) -> Request:
    pk = UUID(str(request_id))
    found, stages, actions = sql.read(
        sql.query(Request, id=pk), parts.stages_of(pk), parts.actions_of(pk, with_results=with_result)
    )
    if found and can_see(actor, found[0]):
        return parts.attach(found, stages=stages, actions=actions)[0]
    raise hidden(actor, "request", pk)


def get_run(actor: Actor, run_id: UUID) -> Run:
    if run := visible_runs(actor).filter(pk=run_id).first():
        return run
    raise hidden(actor, "run", run_id)


def require_visible(actor: Actor, request: Request) -> None:
    if not can_see(actor, request):
        raise hidden(actor, "request", request.pk)


def hidden(actor: Actor, noun: str, row_id: UUID) -> Problem:
    """The error for a run or a request that the actor may not see, or that does not exist."""
    return refusal_as_agent(actor, row_id) or NotFound(noun)


def refusal_as_agent(actor: Actor, row_id: UUID) -> Forbidden | None:
    """For an agent's token, if this run or request is one of its user's, but of another agent."""
    for model in (Run, Request) if actor.agents else ():
        row: Any = sql.first(model, id=row_id, owner_id=actor.user_id, only="agent")
        if row and not actor.has_agent(row.agent):
            return actor.beyond_agents("That belongs to another agent")
    return None


def owns(actor: Actor, row: Run | Request) -> bool:
    """An admin's change is not theirs as a requester, since an agent may hold their token with that role."""
    is_users = actor.has(Role.REQUESTER) and row.owner_id == actor.user_id and not _is_change(row)
    return is_users and (not actor.agents or actor.has_agent(row.agent))


def is_author(actor: Actor, change: Request) -> bool:
    return actor.has(Role.ADMIN) and change.owner_id == actor.user_id


def may_control(actor: Actor, row: Run | Request) -> bool:
    """Whether the actor may cancel or retry this run, or withdraw this request."""
    if isinstance(row, Request) and row.is_change:
        return is_author(actor, row)
    return actor.has(Role.ADMIN) or owns(actor, row)


def actions_on(request: Request) -> tuple[str, ...]:
    """The first is the one that takes the most. The console cannot retry what an outside agent ran."""
    return tuple(action for action in ACTIONS[request.kind] if action != "retry" or request.run_id)


def sees_notes(actor: Actor) -> bool:
    """Whether the actor sees notes, comments and assignments.

    Requesters do not: a note is often about them, and an agent often uses their token.
    """
    return actor.has(Role.OPERATOR) or actor.has(Role.AUDITOR)


def refusal(
    actor: Actor, request: Request, action: str, teams: Collection[str] | None = None
) -> Forbidden | None:
    """Why the actor may not take this action on the request, or None. `teams` are those of one stage."""
    if actor.user_id is None:
        return Forbidden("person_required", "Only a person can decide.")
    if _asked_as_requester(actor, request):
        return None
    if not actor.has(Role.OPERATOR):
        return actor.lacks(Role.OPERATOR, "Deciding this")
    if not actor.has(Role.ADMIN) and request.is_for_admins:
        return Forbidden("team_required", "Only an admin may decide this.")
    if request.is_change and request.owner_id == actor.user_id:
        return Forbidden("self_approval", "You asked for this change, so another admin must decide it.")
    if request.is_change and actor.via != "page":
        return Forbidden("browser_required", "An admin's change is decided in a browser.")
    if teams is None and not request.has_stage_for_anyone:
        teams = dict.fromkeys(team for stage in request.opened_stages for team in stage.deciding_teams())
    if teams and not actor.has(Role.ADMIN) and actor.teams.isdisjoint(teams):
        return Forbidden("team_required", f"Only people in {' or '.join(teams)} may decide this.")
    if action == "deny":
        return None
    # The agent that asked may hold this very token.
    if actor.via == "token" and request.run_id is None and request.owner_id == actor.user_id:
        return Forbidden(
            "self_approval",
            "A token cannot grant a request of its own user. Decide it in the browser, or as someone else.",
        )
    if _is_party(actor, request) and not request.terms.takes_one_plain_approval:
        return Forbidden(
            "self_approval", "This was started by you or for you, so someone else must approve it."
        )
    if (
        request.risk == Risk.HIGH
        and action in ("approve", "answer", "retry")
        and not actor.may_approve_high_risk
    ):
        return Forbidden(
            "recent_sign_in_required",
            "High risk is approved one request at a time, in a browser, after a recent sign-in.",
        )
    return None


def refusal_to_assign(actor: Actor, request: Request) -> Forbidden | None:
    """Why the actor may not change who the request is assigned to, or None."""
    if not actor.has(Role.OPERATOR):
        return actor.lacks(Role.OPERATOR, "Assigning a request")
    if request.is_change:
        return Forbidden("not_assignable", "An admin's change stays with all the other admins.")
    return refusal(actor, request, "deny")


def may_be_assigned(actor: Actor, request: Request) -> bool:
    """Whether this operator could let the request go on, after signing in again if need be."""
    at_a_page = replace(actor, may_approve_high_risk=True)
    may_grant = refusal(at_a_page, request, actions_on(request)[0]) is None
    return may_grant and actor.has(Role.OPERATOR) and can_see(actor, request)


def potential_deciders() -> list[Actor]:
    users, memberships = sql.read(sql.query(User, is_active=True), sql.query(User.teams.through, join="team"))
    teams_of = defaultdict(set)
    for each in memberships:
        teams_of[each.user_id].add(each.team.name)
    return [
        replace(
            actor_for(user, "page", may_approve_high_risk=True, with_teams=False),
            teams=frozenset(teams_of[user.pk]),
        )
        for user in users
    ]


def colleagues_on(actor: Actor, request: Request) -> list[Actor]:
    """The people whose names the actor may be offered. Not those of teams that have no part in it."""
    near = actor.teams | set(request.seen_by)
    return [
        each
        for each in potential_deciders()
        if actor.has(Role.AUDITOR) or each.has(Role.ADMIN) or not each.teams or each.teams & near
    ]


def is_understaffed(request: Request, deciders: Collection[Actor]) -> bool:
    """Whether fewer people may approve its stages than they take."""
    action = actions_on(request)[0]
    # By source and turn. Nobody counts for two turns of one source.
    turns: defaultdict[int | None, dict[int, tuple[set[Actor], int]]] = defaultdict(dict)
    enough = sum(stage.min_approvals for stage in request.stages)
    for stage in request.stages:
        teams = request.deciding_teams(stage)
        allowed = set(
            islice((each for each in deciders if not refusal(each, request, action, teams)), enough)
        )
        if len(allowed) < stage.min_approvals:
            return True
        turns[stage.rule_id][stage.turn] = allowed, stage.min_approvals
    return any(
        len(set().union(*(people for people, _ in source.values())))
        < sum(least for _, least in source.values())
        for source in turns.values()
    )


def _is_change(row: Run | Request) -> bool:
    return isinstance(row, Request) and row.is_change


def _own(actor: Actor) -> Q:
    if not actor.has(Role.REQUESTER):
        return _NOTHING
    return Q(owner=actor.user_id, **({"agent__in": _spellings(actor)} if actor.agents else {}))


def _spellings(actor: Actor) -> set[str]:
    """The names under which the actor's agents are stored. No database ignores case just as rules do."""
    outside = OutsideTool.objects.filter(owner=actor.user_id).values_list("agent", flat=True)
    known = outside.union(Agent.objects.values_list("name", flat=True))
    return {*actor.agents, *filter(actor.has_agent, known)}


def _in_teams(actor: Actor) -> Q:
    if not actor.has(Role.OPERATOR):
        return _NOTHING
    return addressed_to(["", *actor.teams])


def _addressed(actor: Actor, request: Request) -> bool:
    return is_in_audience(actor, request.audience)


def _asked_as_requester(actor: Actor, request: Request) -> bool:
    return request.for_requester and owns(actor, request)


def _is_party(actor: Actor, request: Request) -> bool:
    # An address often comes with its name, as in `Kim Lee <kim@example.com>`.
    names = {normalized(each) for each in (request.beneficiary, *re.findall("<(.*?)>", request.beneficiary))}
    return request.owner_id == actor.user_id or bool(names & {actor.name, actor.email} - {""})
