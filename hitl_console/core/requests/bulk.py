"""Approving or denying several requests with one click. Each is still decided on its own, through `cast`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.base.errors import Conflict, Problem, invalid_field
from hitl_console.base.values import clean_text
from hitl_console.core import access
from hitl_console.core.models import Kind, Request
from hitl_console.core.requests import deciding, warnings

IS_CHANGE = "An admin's change is decided on its own."
WARNED = "A request with a warning is approved on its own."


def check_action(action: str) -> None:
    if action not in access.ACTIONS[Kind.APPROVAL]:
        raise invalid_field("action", "In bulk, requests can only be approved or denied.")


def decide_many(
    *, actor: Actor, seen: Iterable[tuple[UUID, int]], action: str, feedback: str = "", note: str = ""
) -> dict[UUID, Request | Problem]:
    """Decide each (id, version). High risk, and a request with a warning, are never approved in bulk."""
    check_action(action)
    actor = replace(actor, may_approve_high_risk=False)
    feedback, note = clean_text(feedback, "feedback"), clean_text(note, "note")
    results: dict[UUID, Request | Problem] = {}
    for request_id, version in seen:
        vote = partial(_cast, actor, deciding.Decision(action, version, feedback, note))
        try:
            results[request_id] = deciding.with_open_request(actor, request_id, vote)
        except Problem as problem:
            results[request_id] = problem
    return results


def _cast(actor: Actor, decision: deciding.Decision, request: Request) -> None:
    if request.is_change:
        raise Conflict("not_in_bulk", IS_CHANGE)
    deciding.check(request, actor, decision)
    # Under the lock, as a colleague may comment while the lines before this one are being decided.
    if decision.action == "approve" and (found := warnings.warnings_of(actor, request)):
        raise Conflict("warned", WARNED, warnings=found)
    deciding.cast(request, actor, decision)
