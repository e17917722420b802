"""Edits and answers that count only once the tool's own schema has accepted them.

JSON Schema cannot express a tool's validators, and only a worker can run them. So the pages store such a
decision as a proposal, which changes nothing else. A worker then casts its vote, or stores the tool's
objections.
"""

from dataclasses import asdict
from functools import partial
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import SYSTEM, Actor, actor_for
from hitl_console.base.db import transaction
from hitl_console.base.errors import Problem
from hitl_console.core import content, masking, waking
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.locks import Lease, lock_leased_run, request_in
from hitl_console.core.models import Kind, Proposal, ProposalStatus, Request
from hitl_console.core.requests import closing, deciding, editing
from hitl_console.core.requests.deciding import Decision
from hitl_console.core.states.requests import PROPOSAL

# The key of an error that is about no single field.
WHOLE = ""
_MESSAGE_CHARACTERS = 500


def submit(*, actor: Actor, request_id: UUID, decision: Decision, typed: dict[str, str]) -> Request:
    """Store the decision as a proposal if the tool must check it. Otherwise cast it at once."""
    return deciding.with_open_request(actor, request_id, partial(_submit, actor, decision, typed))


def value_of(request: Request) -> Any:
    """What the tool is to check."""
    assert request.waiting_proposal is not None
    return request.waiting_proposal.raw_value


def refused(request: Request, actor: Actor) -> Proposal | None:
    """The actor's own proposal, if the tool refused it."""
    theirs = (each for each in request.proposals if each.user_id == actor.user_id)
    return next((each for each in theirs if each.status == ProposalStatus.REFUSED), None)


def settle(lease: Lease, request_id: UUID, errors: dict[str, str], described: Draft | None = None) -> Request:
    """Cast the waiting proposal's vote, or refuse it if the tool found errors."""
    if not errors:
        try:
            return _accept(lease, request_id, described)
        except Problem as problem:
            # A rule or its author's rights changed while it waited.
            errors = problem.fields or {WHOLE: problem.message}
    with transaction():
        request = request_in(lock_leased_run(lease), request_id)
        if proposal := request.waiting_proposal:
            proposal.raw_errors = masked(request, errors)
            PROPOSAL.move(proposal, ProposalStatus.REFUSED, "raw_errors")
            data = {"by": proposal.user.username, "errors": proposal.raw_errors, "version": request.version}
            data |= _tried(request, proposal)
            record("request.refused", SYSTEM, request, {"summary": request.summary, **data})
    return request


def _submit(actor: Actor, decision: Decision, typed: dict[str, str], request: Request) -> None:
    value = _value_to_check(request, actor, decision)
    if value is None:
        deciding.cast(request, actor, decision)
        return
    assert actor.user_id is not None
    proposal = Proposal(
        request=request,
        user_id=actor.user_id,
        via=actor.via,
        may_approve_high_risk=actor.may_approve_high_risk,
        raw_decision=asdict(decision),
        raw_value=value,
        raw_typed=typed,
    )
    others = [each for each in request.proposals if each.user_id != actor.user_id]
    closing.set_proposals(request, [*others, proposal])
    data = {"summary": request.summary, "version": request.version}
    record("request.proposed", actor, request, data)
    waking.wake(request.run, request.pk)


def _value_to_check(request: Request, actor: Actor, decision: Decision) -> Any:
    """None if the agent runs elsewhere, nothing is edited, or the answer is plain text."""
    if request.run_id is None or (decision.arguments is None and decision.answer is None):
        return None
    deciding.check(request, actor, decision)
    if decision.arguments is not None:
        edit = editing.check_edit(request, decision.arguments)
        return edit and edit.raw_arguments
    is_form = request.schema.keys() - {"type", "enum"}
    return deciding.clean_answer(request, decision.answer) if is_form else None


def _accept(lease: Lease, request_id: UUID, described: Draft | None) -> Request:
    with transaction():
        request = request_in(lock_leased_run(lease), request_id)
        if proposal := request.waiting_proposal:
            closing.set_proposals(request, [])
            actor = actor_for(
                proposal.user, proposal.via, may_approve_high_risk=proposal.may_approve_high_risk
            )
            deciding.cast(request, actor, Decision(**proposal.raw_decision), described)
    return request


def _tried(request: Request, proposal: Proposal) -> dict[str, Any]:
    """The refused values, masked as they would have been had the tool accepted them."""
    secrets = content.secrets_of(request)
    if request.kind == Kind.QUESTION:
        labelled = masking.values_behind(request.raw_texts.get("schema"), request.schema)
        return {"answer": masking.mask_answer(proposal.raw_value, labelled, secrets)}
    return {"before": request.arguments, "after": masking.mask(proposal.raw_value, request.redact, secrets)}


def masked(request: Request, errors: dict[str, str]) -> dict[str, str]:
    return {name: content.shown(request, text)[:_MESSAGE_CHARACTERS] for name, text in errors.items()}
