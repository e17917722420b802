"""Using an approval up: the last checks before its action starts."""

from dataclasses import dataclass
from typing import Any

from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.core import access
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.models import Effect, Request, Rule, Vote
from hitl_console.core.requests import closing, counting, deadlines, opening, tightening
from hitl_console.core.rules import budgets, policy


@dataclass(frozen=True)
class Obstacle:
    """Why an approved action must not start. Unless a rule `forbids` it, people can be asked again."""

    reason: str
    forbids: bool = False


def use_approval(
    request: Request,
    author: Actor,
    call_args: dict[str, Any] | None,
    *,
    in_force: list[Rule] | None = None,
    votes: list[Vote] | None = None,
) -> Obstacle | None:
    """Check the locked request once more and use it up: either the action starts, or it never will.

    A caller that has read the rules and the votes under the same lock can pass them, to save round trips.
    """
    if not request.is_unused:
        return Obstacle(request.void_because or "The approval is no longer valid.")
    if call_args is None or request.is_call:
        verdict = policy.judge_again(request, in_force)
        tightening.tighten(request, verdict)
    else:
        # A tool asks partway through its call. Rules do not set that request's terms, but can stop the call.
        verdict = policy.judge_request(request, call_args, in_force=in_force)
    if obstacle := forbidding_rule(verdict):
        closing.cancel(request, SYSTEM, obstacle.reason)
        return obstacle
    if obstacle := void_if_lapsed(request, verdict, votes):
        return obstacle
    if request.automatic:
        # A limit may be newer than the approval, or the approval older than the limit's window.
        charges = budgets.Charges(request, verdict, again=True)
        if charges.refusals:
            return _void(request, Obstacle(charges.refusals[0]["because"]))
        charges.take()
    actions.start(request, author)
    return None


def forbidding_rule(verdict: policy.Verdict) -> Obstacle | None:
    return Obstacle(policy.denial_feedback(verdict.denied_by), forbids=True) if verdict.denied_by else None


def void_if_lapsed(
    request: Request, verdict: policy.Verdict, votes: list[Vote] | None = None
) -> Obstacle | None:
    obstacle = _lapsed_approval(request, verdict, votes)
    return obstacle and _void(request, obstacle)


def _void(request: Request, obstacle: Obstacle) -> Obstacle:
    closing.cancel(request, SYSTEM, obstacle.reason)
    closing.end_rejoining(request)
    return obstacle


def _lapsed_approval(request: Request, verdict: policy.Verdict, votes: list[Vote] | None) -> Obstacle | None:
    if request.is_too_old_to_use:
        return Obstacle(deadlines.why_too_old(request))
    if request.automatic:
        still_allowed = opening.allowing_rule(request, verdict)
        return None if still_allowed else Obstacle("The rule that approved this call no longer does.")
    known = {rule["id"] for rule in request.rules}
    for rule, _ in verdict.broken:
        if rule.effect == Effect.DENY and rule.pk not in known and request.is_call:
            return Obstacle(f"The rule {rule.name!r} came after the approval and cannot be evaluated.")
    if request.stale:
        return Obstacle("The edited arguments were not checked by the tool.")
    if not counting.count(request, access.ACTIONS[request.kind][0], votes).is_complete:
        return Obstacle(
            "It now takes more than the votes it got: its terms tightened, or a voter lost access."
        )
    return None
