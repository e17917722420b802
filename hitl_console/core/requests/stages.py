"""Giving a request its terms, with a stage for each demand, and storing how far the stages have come."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts.actors import SYSTEM
from hitl_console.base import clock, sql
from hitl_console.base.values import duration_text
from hitl_console.core.events import record
from hitl_console.core.models import Request, Stage, StageStatus
from hitl_console.core.models.requests import GRANTING, audience_of
from hitl_console.core.states.requests import STAGE
from hitl_console.core.terms import Demand, Need, Terms, present_teams

_PLACE = ("request_id", "position")
_CHANGING = [each.name for each in Stage._meta.concrete_fields if each.attname not in ("id", *_PLACE)]
_PROGRESS = ("status", "voters", "reassigned_to", "escalate_at", "escalated_at")


def set_terms(request: Request, terms: Terms, routed_to: Sequence[str] = ()) -> None:
    """Saves nothing, and changes no stage in place. A deadline or an escalation, once set, never moves.

    With no `routed_to` it keeps its route, as dropping that would show it to every operator.
    """
    request.risk, request.use_within = terms.risk, terms.use_within
    request.forbid_self_approval = terms.forbid_self_approval
    start = request.created_at if request._state.adding else clock.now()
    if terms.expires_in and not request.expires_at:
        request.expires_at = start + terms.expires_in
    before, request.stages = [] if request._state.adding else request.stages, []
    routed_to = routed_to or next((each.routed_to for each in before if each.routed_to), ())
    for position, demand in enumerate(terms.demands or [Demand()]):
        stage = Stage(request=request, position=position, voters=[], **asdict(demand))
        stage.routed_to = list(routed_to) if terms.takes_a_route and not demand.teams else []
        if old := next(iter(before[position:]), None):
            stage.status, stage.voters = old.status, old.voters
            stage.escalate_at, stage.escalated_at = old.escalate_at, old.escalated_at
        elif any(is_before(other, stage) for other in terms.demands):
            stage.status = StageStatus.WAITING
        request.stages.append(stage)
    _time_escalations(request, start)
    request.audience = _audience(request)


def is_before(first: Stage | Demand, second: Stage) -> bool:
    return first.rule_id == second.rule_id and first.turn < second.turn


def in_their_turn(request: Request) -> list[Stage]:
    """The stages that have opened, and that no later one has followed."""
    opened = request.opened_stages
    return [stage for stage in opened if not any(is_before(stage, other) for other in opened)]


def enter(request: Request, statuses: list[str]) -> None:
    """Saves nothing."""
    for stage, status in zip(request.stages, statuses, strict=True):
        if stage.status != status:
            STAGE.enter(stage, status)


def set_statuses(request: Request, statuses: list[str]) -> None:
    """Store the stages in these states, and announce those whose turn has come."""
    shut = [stage for stage in request.stages if stage.status != StageStatus.OPEN]
    enter(request, statuses)
    _time_escalations(request, clock.now())
    save(request)
    opened = [stage for stage in shut if stage.status == StageStatus.OPEN]
    if opened and request.is_pending:
        needs = [Need(request.deciding_teams(stage), stage.min_approvals) for stage in opened]
        teams = dict.fromkeys(team for need in needs for team in need.teams)
        data = {"teams": list(teams), "needs": " and ".join(map(str, needs)), "stages": described(request)}
        record("request.stage_opened", SYSTEM, request, {"summary": request.summary, **data})


def start_again(request: Request) -> None:
    """For a request whose votes are all void."""
    for stage in request.stages:
        stage.voters = []
    set_statuses(request, [first_status(stage) for stage in request.stages])


def first_status(stage: Stage) -> str:
    return StageStatus.WAITING if stage.turn else StageStatus.OPEN


def _time_escalations(request: Request, start: datetime) -> None:
    """Each stage has its whole time, from when it opens."""
    present = {stage.position for stage in in_their_turn(request)} if request.is_pending else set()
    for stage in request.stages:
        if stage.position not in present:
            stage.escalate_at = None
        elif stage.escalate_after and not (stage.escalate_at or stage.escalated_at):
            stage.escalate_at = start + stage.escalate_after


def save(request: Request) -> None:
    # One from `set_terms` has no id, and may take the place of a stored one.
    for stage in request.stages:
        if stage.pk:
            sql.update(stage, *_PROGRESS)
        else:
            sql.insert([stage], unique=_PLACE, or_update=_CHANGING)
    if (audience := _audience(request)) != request.audience:
        request.audience = audience
        sql.update(request, "audience")


def end(request: Request) -> None:
    """For a request that has just closed."""
    if request.status in GRANTING:
        set_statuses(request, [StageStatus.COMPLETE] * len(request.stages))
    else:
        set_statuses(request, [stage.status for stage in request.stages])


def described(request: Request) -> list[dict[str, Any]]:
    """The stages in order, as programs get them."""
    return [
        {
            "teams": [ADMINS_ONLY] if ADMINS_ONLY in request.teams else list(request.deciding_teams(stage)),
            "min_approvals": stage.min_approvals,
            "approvals": len(stage.voters or ()),
            "status": str(stage.status),
        }
        for stage in sorted(request.stages, key=lambda stage: stage.turn)
    ]


def terms_for_event(request: Request) -> dict[str, Any]:
    return {
        "risk": request.risk,
        "teams": list(request.teams),
        "min_approvals": request.min_approvals,
        **({"needs": request.takes} if len(request.needs) > 1 else {}),
        "stages": described(request),
        "expires_at": request.expires_at and request.expires_at.isoformat(),
        "escalate_to": ", ".join(dict.fromkeys(filter(None, (each.escalate_to for each in request.stages)))),
        **({"use_within": duration_text(request.use_within)} if request.use_within else {}),
        **({"forbid_self_approval": True} if request.forbid_self_approval else {}),
        "rules": request.rules,
    }


def _audience(request: Request) -> str:
    named = [team for stage in request.opened_stages for team in present_teams(stage)]
    named += [""] * request.has_stage_for_anyone
    escalated = [stage.escalate_to for stage in request.stages if stage.escalated_at]
    return audience_of(dict.fromkeys([*([ADMINS_ONLY] if request.is_for_admins else named), *escalated]))
