"""Whose turn it is on a request, and the events that make it someone's."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from hitl_console.audit.models import Entry, Event, UnsealedEvent
from hitl_console.core.models import Request, Stage, StageStatus
from hitl_console.core.requests import assignments, stages

STAGE_OPENED = "request.stage_opened"
# For each kind of event, where its data has the teams from before it, and those from after.
_HANDOVERS = {"request.tightened": ("teams_before", "teams"), "request.reassigned": ("before", "after")}


def is_turn_of(request: Request, teams: Collection[str]) -> bool:
    """For teams that see the request. False once they have had their say. "" stands for any operator."""
    waiting_for: set[str] = set()
    for stage in request.stages:
        if stage.status == StageStatus.OPEN:
            waiting_for.update(stage.deciding_teams(request.opened_stages) or [""])
            waiting_for.update([stage.escalate_to] if stage.escalated_at else [])
    return len(request.stages) == 1 or not waiting_for or not waiting_for.isdisjoint(teams)


def start_again(requests: QuerySet[Request]) -> None:
    """After a restore. No encrypted column is read, as the data key may not be back."""
    Stage.objects.filter(request__in=requests).update(voters=[])
    advanced = requests.filter(pk__in=Stage.objects.filter(status=StageStatus.COMPLETE).values("request"))
    of_events = ("run", "agent", "tool", "activity", "summary", "erased_at")
    locked = advanced.select_for_update(no_key=True)
    for request in locked.only(*of_events, "status", "audience", "for_requester", "assignee"):
        stages.start_again(request)
        assignments.end(request, "Its stages started again after a restore.")


def teams_called_by(event: Entry) -> set[str]:
    """The teams whose stage this event opened, or to which it handed the request."""
    if event.kind == STAGE_OPENED:
        return set((event.data or {}).get("teams") or [""])
    if event.kind in _HANDOVERS:
        before, after = (set((event.data or {}).get(name) or [""]) for name in _HANDOVERS[event.kind])
        return after - before
    return set()


def calls_since(moment: datetime, request_ids: Collection[UUID]) -> list[Entry]:
    """The recent events that called on a team, oldest first."""
    which = {"request_id__in": request_ids, "kind__in": [STAGE_OPENED, *_HANDOVERS], "at__gte": moment}
    # In this order, one that is sealed meanwhile is not missed.
    found = [*UnsealedEvent.objects.filter(**which), *Event.objects.filter(**which)]
    return sorted(filter(teams_called_by, found), key=lambda event: event.at)
