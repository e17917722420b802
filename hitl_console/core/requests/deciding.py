"""People deciding. Page, bulk, API and command all come through `cast`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.base import sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Invalid, invalid_field
from hitl_console.base.values import check_json, clean_text, normalized
from hitl_console.core import access, content, masking, rules, waking
from hitl_console.core.actions import recovery
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Kind, Request, RequestStatus, Vote
from hitl_console.core.requests import assignments, changes, closing, counting, deadlines, editing, schemas

_OUTCOMES = {"approve": RequestStatus.APPROVED, "retry": RequestStatus.APPROVED, "deny": RequestStatus.DENIED}


@dataclass(frozen=True)
class Decision:
    """The arguments of `decide`."""

    action: str
    version: int
    feedback: str = ""
    note: str = ""
    arguments: dict[str, Any] | None = None
    answer: Any = None
    standing: bool = False
    for_session: str = ""


def decide(
    *,
    actor: Actor,
    request_id: UUID,
    action: str,
    version: int,
    feedback: str = "",
    note: str = "",
    arguments: dict[str, Any] | None = None,
    answer: Any = None,
    standing: bool = False,
    for_session: str = "",
) -> Request:
    """Cast the actor's vote on the `version` that they saw. Without a quorum, the request stays pending.

    With `standing`, an approval also covers this activity for the rest of the run. With `for_session`, it
    covers this `call` or this `tool` for the rest of the coding session.
    """
    feedback, note = clean_text(feedback, "feedback"), clean_text(note, "note")
    decision = Decision(action, version, feedback, note, arguments, answer, standing, for_session)
    return with_open_request(actor, request_id, lambda request: cast(request, actor, decision))


def with_open_request(actor: Actor, request_id: UUID, change: Callable[[Request], None]) -> Request:
    """Lock the request and call `change` on it, unless the actor may not see it or it has expired."""
    with changes.cancelling_void(), transaction():
        request = lock_request(request_id)
        # Deadlines apply even if no worker is alive. An expiry must commit, so the refusal is raised after
        # the transaction.
        deadlines.apply(request)
        access.require_visible(actor, request)
        if request.status != RequestStatus.EXPIRED:
            change(request)
            return request
    closing.require_pending(request)
    raise AssertionError("An expired request is never pending.")


def cast(request: Request, actor: Actor, decision: Decision, described: Draft | None = None) -> None:
    """Vote on the locked request. `described` is what a worker made of the edit, if one has seen it."""
    check(request, actor, decision)
    action = decision.action
    if action == "answer":
        request.raw_answer = clean_answer(request, decision.answer)
    edit = None if decision.arguments is None else editing.check_edit(request, decision.arguments)
    if edit:
        editing.apply_edit(request, actor, edit)
        if described:
            editing.describe(request, described)
    closing.set_proposals(request, [each for each in request.proposals if each.user_id != actor.user_id])
    if decision.standing:
        rules.grant_standing_approval(actor, request)
    if decision.for_session:
        rules.grant_for_session(actor, request, decision.for_session)
    _vote(request, actor, action, decision.feedback, decision.note, edited=bool(edit))
    if request.assignee_id == actor.user_id:
        assignments.end(request, f"{actor.name} has voted, and it needs someone else.")
    elif request.is_pending:
        assignments.end_if_lapsed(request)


def check(request: Request, actor: Actor, decision: Decision) -> None:
    """Raise unless the actor may cast this vote now."""
    action, allowed = decision.action, access.actions_on(request)
    if action not in allowed:
        raise invalid_field("action", f"This {request.kind} takes {' or '.join(allowed)}.", "invalid_action")
    if refusal := access.refusal(actor, request, action):
        raise refusal
    closing.require_pending(request)
    if decision.version != request.version:
        raise Conflict("version_changed", "Someone edited this request after you saw it. Look at it again.")
    if request.is_being_checked and action != "deny":
        raise Conflict("version_changed", "An edit or an answer is being checked. Wait for its result.")
    if action != "approve" and (decision.arguments is not None or decision.standing or decision.for_session):
        raise Invalid(
            "invalid_action", "Only an approval can edit arguments or stand for the rest of a run or session."
        )
    if action != "answer" and decision.answer is not None:
        raise invalid_field("answer", "Only a question takes an answer.", "invalid_action")


def _vote(request: Request, actor: Actor, action: str, feedback: str, note: str, *, edited: bool) -> None:
    assert actor.user_id is not None
    vote = Vote(
        request=request,
        user_id=actor.user_id,
        action=action,
        version=request.version,
        via=actor.via,
        may_approve_high_risk=actor.may_approve_high_risk,
        feedback=content.shown(request, feedback),
        note=content.shown(request, note),
    )
    vote.raw_feedback = None if vote.feedback == feedback else feedback
    # If one approval is enough, a pending request has no counted vote, so there is nothing to read.
    votes = counting.cast_votes(request) if request.takes_several else []
    ballots = counting.ballots_for(request, action, votes)
    of_others = [(each, voter) for each, voter in ballots if voter.user_id != actor.user_id]
    count = counting.tally(request, [*of_others, (vote, actor)])
    # On a recovery, a vote against the others is kept even where it fills no stage, so that they learn of it.
    ahead = counting.leading(request, votes).votes if request.kind == Kind.RECOVERY else []
    is_against = action == "deny" or any(
        each.action != action and each.user_id != actor.user_id for each in ahead
    )
    # An edit can bring in a team that its author is not in. Their vote then does not count.
    vote.void = not is_against and vote not in count.votes
    must_add = ballots and not (edited or is_against or count.is_complete)
    if must_add and (
        problem := counting.why_useless(request, counting.tally(request, ballots), actor, action)
    ):
        raise problem
    if any(each.user_id == actor.user_id for each in votes):
        request.votes.filter(user=actor.user_id, void=False).update(void=True)
    sql.insert([vote])
    data = {"version": vote.version, "feedback": vote.feedback, "note": vote.note, "counted": not vote.void}
    record("request.voted", actor, request, {"summary": request.summary, **data}, outcome=action)
    if count.is_complete and action != "deny":
        counting.note_voters(request, count)
    if action == "deny" or count.is_complete:
        others = [] if action == "deny" else [each for each in count.votes if each is not vote]
        names = [*(other.user.username for other in others), actor.name]
        earlier = [other.raw_feedback or other.feedback for other in others]
        _conclude(request, actor, action, names, [*earlier, feedback])
        return
    if request.kind == Kind.RECOVERY:
        counting.count_again(request)
    else:
        counting.store(request, count)
    if edited:
        waking.wake(request.run, request.pk)


def _conclude(request: Request, actor: Actor, action: str, names: list[str], feedbacks: list[str]) -> None:
    request.decided_by = ", ".join(names)
    content.set_feedback(request, "\n".join(dict.fromkeys(filter(None, feedbacks))))
    if request.kind == Kind.RECOVERY:
        request.raw_answer = action
    labelled = masking.values_behind(request.raw_texts.get("schema"), request.schema)
    request.answer = masking.mask_answer(request.raw_answer, labelled, content.secrets_of(request))
    data = {
        "by": names,
        "arguments": request.arguments,
        "feedback": request.feedback,
        "answer": request.answer,
    }
    closing.close(request, _OUTCOMES.get(action, RequestStatus.ANSWERED), actor, data)
    if request.is_change and action == "approve":
        changes.apply(request, actor)
    if request.about_id and request.kind == Kind.RECOVERY:
        said = request.raw_feedback or recovery.finding(request)
        recovery.accept(request, [lock_request(request.about_id)], said)


def clean_answer(request: Request, answer: Any) -> Any:
    if answer is None:
        raise invalid_field("answer", "The answer is missing.", "invalid_answer")
    if isinstance(answer, str):
        answer = clean_text(answer, "answer", required=True)
        choices = request.schema.get("enum", ())
        alike = [
            choice
            for choice in choices
            if isinstance(choice, str) and normalized(choice) == normalized(answer)
        ]
        if answer not in choices and len(alike) == 1:
            answer = alike[0]
    check_json(answer, "answer")
    schema = request.raw_texts.get("schema", request.schema)
    labelled = masking.values_behind(schema, request.schema)
    if labelled and masking.has_mask(masking.unmask(answer, dict.fromkeys(labelled))):
        message = (
            f"The answer holds {masking.MASK}. Leave a masked value whole, or type the value in its place."
        )
        raise invalid_field("answer", message, "invalid_answer")
    answer = masking.unmask(answer, labelled)
    schemas.validate(answer, schema, "answer", secrets=content.secrets_of(request))
    return answer
