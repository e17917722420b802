"""Which teams a request has ever been with, from its events."""

from collections import defaultdict
from collections.abc import Collection
from uuid import UUID

from hitl_console.audit.models import Event, UnsealedEvent

# For each kind of event that can give a request to a team, where its data names the teams.
_NAMED_IN = {
    **{
        f"request.{kind}": "teams" for kind in ("created", "edited", "rechecked", "tightened", "stage_opened")
    },
    "request.reassigned": "after",
    "request.escalated": "team",
}


def former_teams(request_ids: Collection[UUID]) -> dict[UUID | None, set[str]]:
    """By request, with those that have it now. "" stands for any operator."""
    teams: dict[UUID | None, set[str]] = defaultdict(set)
    # In this order, an event that is sealed meanwhile is not missed.
    for model in (UnsealedEvent, Event):
        for event in model.objects.filter(request_id__in=request_ids, kind__in=_NAMED_IN):
            named = (event.data or {}).get(_NAMED_IN[event.kind]) or ""
            teams[event.request_id].update([named] if isinstance(named, str) else named)
    return teams
