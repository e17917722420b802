"""Sending a share of an allow rule's calls to a person anyway."""

from random import SystemRandom
from typing import Any

from hitl_console.base import clock, sql
from hitl_console.core.models import Request, RequestStatus, Rule, SpotCheck
from hitl_console.core.rules import policy

# No seed, and nothing of the call, so what was drawn before tells an agent nothing.
_chance = SystemRandom()
_DRAWN = "It was drawn for a spot check. The rule would have let it through."
_REPEATED = "The same call was drawn for a spot check, and nobody has approved it as it is."


def draw(request: Request, allowing: list[Rule]) -> list[dict[str, Any]]:
    """For a new request that these rules would approve. Gives the entries of those that want it checked."""
    checking = [rule for rule in allowing if rule.spot_check]
    if not checking:
        return []
    latest = sql.first(SpotCheck, fingerprint=request.fingerprint, order_by="-changed_at -id", limit=1)
    if latest and not latest.agreed:
        drawn, because = checking, _REPEATED
    else:
        # One draw for all, so that two rules with one share do not double it.
        luck = _chance.random()
        drawn, because = [rule for rule in checking if luck < rule.spot_check], _DRAWN
    for rule in drawn:
        sql.insert([SpotCheck(request=request, rule_id=rule.pk, fingerprint=request.fingerprint)])
    return [policy.entry_for(rule, because=because, spot_check=True) for rule in drawn]


def note_decision(request: Request) -> None:
    """For a request that has just closed."""
    is_decided = request.status in (RequestStatus.APPROVED, RequestStatus.DENIED)
    if is_decided and any(rule.get("spot_check") for rule in request.rules):
        agreed = request.status == RequestStatus.APPROVED and request.original_arguments is None
        request.spot_checks.update(agreed=agreed, changed_at=clock.now())
