"""The template context for one request: what this user sees of it, and what they can do with it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, Team, User
from hitl_console.base import sql
from hitl_console.base.errors import NotFound
from hitl_console.core import access, evidence, masking, pausing, rules, shared_runs
from hitl_console.core.access import sees_notes
from hitl_console.core.history import records
from hitl_console.core.models import Agent, Kind, Request, RequestStatus, Run, Vote
from hitl_console.core.requests import (
    assignments,
    counting,
    later_messages,
    precedent,
    proposals,
    revealing,
    teamwork,
    warnings,
)
from hitl_console.core.requests.stages import in_their_turn
from hitl_console.core.rules import sessions
from hitl_console.web.forms import schema_forms
from hitl_console.web.presenters import editing, inbox_rows, stages, timeline
from hitl_console.web.rendering import diffs

_EARLIER_STEPS = 8
_REASONS = 5
_REASON_CHARACTERS = 300


def detail_context(actor: Actor, request_id: UUID) -> dict[str, Any]:
    """Return the context of inbox/detail.html."""
    request = _get_request(actor, request_id)
    votes, owners = sql.read(
        sql.query(Vote, request=request.pk, join="user", order_by="id"), sql.query(User, id=request.owner_id)
    )
    [request.owner] = owners
    context = {
        **controls_context(actor, request, votes),
        **_teamwork_context(actor, request),
        "sees_notes": sees_notes(actor),
        "understaffed": bool(inbox_rows.understaffed([request])),
        "scripted": request.run_id and Agent.objects.filter(name=request.agent, scripted=True).exists(),
        "precedent": precedent.latest_decisions(actor, request),
    }
    context["stages"], context["votes"] = stages.lines_of(request, votes)
    context["arguments"] = editing.arguments_of(request, context.get("fields", []))
    # A long form would leave the question no room if it stood with the actions.
    context["has_form_above"] = context.get("may_act") and "answer" in context and context["answer"].is_long
    if request.original_arguments is not None or request.round:
        context["changes"] = diffs.changes(records.proposed_arguments(request), request.arguments)
    if request.is_pending and actor.has(Role.ADMIN) and not (request.for_requester or request.is_change):
        context["teams"] = list(Team.objects.values_list("name", flat=True))
        context["may_reassign"] = True
        present = in_their_turn(request)
        context["replaced"] = list(
            dict.fromkeys(team for each in present for team in request.deciding_teams(each))
        )
        context["has_other_stages"] = len(present) < len(request.stages)
    if run := request.run:
        context["run"] = run
        context["turns"] = list(
            access.visible_runs(actor).filter(run.remembered_turns).order_by("created_at")
        )
        context["unseen_turns"] = Run.objects.filter(run.remembered_turns).count() > len(context["turns"])
        context["later_messages"] = later_messages.whole(actor, request) if run.is_followed else []
        context["shared"] = shared_runs.withhold(actor, [*context["turns"], run], [request])
        context["entries"] = timeline.list_entries(actor, run, last=_EARLIER_STEPS, before=request)
        waiting = access.visible_requests(actor).filter(run=run, status=RequestStatus.PENDING)
        context["next_up"] = (
            inbox_rows.with_row_columns(waiting).exclude(pk=request.pk).order_by("created_at").first()
        )
    return context


def _teamwork_context(actor: Actor, request: Request) -> dict[str, Any]:
    if not sees_notes(actor):
        return {}
    may_assign = request.is_pending and access.refusal_to_assign(actor, request) is None
    return {
        "assignee": request.assignee if request.is_pending else None,
        "may_assign": may_assign,
        "may_take": may_assign and assignments.may_have(actor, request),
        "comments": teamwork.comments_on(actor, [request])[request.pk],
        "may_comment": actor.has(Role.OPERATOR) and not request.erased_at,
    }


def _get_request(actor: Actor, request_id: UUID) -> Request:
    """Someone who voted on a request already knows of it, so may be told where it went."""
    try:
        return access.get_request(actor, request_id, with_result=True)
    except NotFound as problem:
        vote = Vote.objects.filter(request=request_id, user=actor.user_id).select_related("request").last()
        if vote and vote.request.teams and actor.has(Role.OPERATOR):
            problem.code, problem.message = "moved", _where_it_went(actor, vote)
        raise


def _where_it_went(actor: Actor, vote: Vote) -> str:
    request = vote.request
    is_own_edit = vote.void and vote.version == request.version > 1
    how = "Your edit was saved, and it moved this request to" if is_own_edit else "This request is now with"
    later = (request.deciding_teams(each) for each in request.stages if each not in request.opened_stages)
    if request.is_pending and any(actor.teams.intersection(teams) for teams in later):
        then = "You see it again once they have approved."
    else:
        then = "They decide it, and you no longer see it."
    return f"{how} {' and '.join(request.seen_by)}. {then}"


def controls_context(actor: Actor, request: Request, votes: Iterable[Vote]) -> dict[str, Any]:
    """Return the context of inbox/controls.html, and of what must be read before using them."""
    context: dict[str, Any] = {"item": request, "sent": _sent_context(actor, request, votes)}
    context["evidence"] = evidence.items_of(request)
    context["warnings"] = found = warnings.warnings_of(actor, request)
    context["denying_rule"] = any(warning.code == warnings.Code.RULE_DENIES for warning in found)
    context |= _masking_context(actor, request)
    if request.is_being_checked:
        context["is_paused"] = bool(*sql.read(pausing.pause_of(request.agent)))
    if not request.is_pending:
        return context
    grant, *others = access.actions_on(request)
    refusal = access.refusal(actor, request, grant)
    must_confirm = refusal is not None and refusal.code == "recent_sign_in_required"
    context |= {
        "refusal": None if must_confirm else refusal,
        "must_confirm": must_confirm,
        "may_act": must_confirm or any(not access.refusal(actor, request, each) for each in [grant, *others]),
    }
    if request.takes_several:
        context |= _count_context(replace(actor, may_approve_high_risk=True), request, grant)
    if request.kind == Kind.QUESTION:
        context["answer"] = schema_forms.answer_form(request)
    elif request.kind == Kind.APPROVAL and context["may_act"]:
        context["reasons"] = recent_reasons(actor)
        if not context["refusal"]:
            context |= {"fields": schema_forms.edit_fields(request), "can_stand": rules.can_stand(request)}
            context["session_reaches"] = sessions.reaches_offered(request)
    return context


def _count_context(actor: Actor, request: Request, action: str) -> dict[str, Any]:
    count = counting.count(request, action)
    theirs = {stage.deciding_teams() for stage in counting.stages_for(request, count, actor, action)} - {()}
    return {
        "counted": len(count.votes),
        "voted": any(vote.user_id == actor.user_id for vote in count.votes),
        "adds_nothing": counting.why_useless(request, count, actor, action) is not None,
        "still_needed": "" if count.is_complete else counting.still_needed(request, count),
        "counts_for_several": len(theirs) > 1,
    }


def _sent_context(actor: Actor, request: Request, votes: Iterable[Vote]) -> dict[str, Any]:
    """What became of the decisions that were sent. The page's script uses it to keep or drop its draft."""
    context: dict[str, Any] = {"votes": sum(vote.user_id == actor.user_id for vote in votes)}
    if waiting := request.waiting_proposal:
        context |= {"checking": waiting.user.username, "is_own": waiting.user_id == actor.user_id}
    if refused := proposals.refused(request, actor):
        # Masked again, as the run may have learnt of a secret since.
        errors = proposals.masked(request, refused.raw_errors)
        inputs = {field.name for field in schema_forms.fields_of(request)}
        others = [f"{name}: {text}" if name else text for name, text in errors.items() if name not in inputs]
        noun = "answer" if request.kind == Kind.QUESTION else "edit"
        context["refused"] = {
            "id": refused.pk.hex,
            "typed": refused.raw_typed,
            "fields": schema_forms.by_input_name(errors, request),
            "message": " ".join([f"Your {noun} was refused, so nothing is decided yet.", *others]),
        }
    return context


def _masking_context(actor: Actor, request: Request) -> dict[str, Any]:
    concealed, may_reveal = revealing.concealed_in(request), revealing.may_reveal(actor, request)
    if concealed.places and may_reveal and actor.user_id in request.revealed_to:
        return {"revealed": concealed}
    return {
        "concealed": [place.removeprefix("arguments.") for place in concealed.places],
        "may_reveal": may_reveal,
        "must_reveal": revealing.must_reveal(actor, request),
    }


def recent_reasons(actor: Actor) -> list[str]:
    """Return the feedback from this user's recent denials, to offer it again.

    Other people's feedback is left out, because it could quote a request that this user may not see.
    """
    denials = sql.select(
        Vote, user=actor.user_id, action="deny", feedback__not="", order_by="-id", limit=100, only="feedback"
    )
    recent = dict.fromkeys(vote.feedback for vote in denials)
    return [text for text in recent if len(text) <= _REASON_CHARACTERS and masking.MASK not in text][
        :_REASONS
    ]
