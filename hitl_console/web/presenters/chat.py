"""A conversation as the run's page shows it: each turn, what it asks, and how it stands or ended."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import NotFound
from hitl_console.core import access, parts, pausing, shared_runs
from hitl_console.core.evidence import images
from hitl_console.core.models import ActionStatus, Image, Kind, Request, RequestStatus, Run, RunStatus, Worker
from hitl_console.core.runs import customers, delays, markers
from hitl_console.web.presenters import inbox_rows, request_detail

_CUT_SHORT = (RunStatus.FAILED, RunStatus.CANCELLED)
_AT_WORK = (RunStatus.QUEUED, RunStatus.RUNNING)


@dataclass(frozen=True)
class Action:
    """An approved action that had started when its run failed or was cancelled."""

    status: str
    # None if the viewer may not see the request.
    request: Request | None

    @property
    def is_in_doubt(self) -> bool:
        return self.status in (ActionStatus.RUNNING, ActionStatus.UNKNOWN)


@dataclass(frozen=True)
class Turn:
    run: Run
    # The template context of each question, and of each other request that still waits.
    asked: list[dict[str, Any]]
    delay: delays.Delay | None
    actions: list[Action]
    images: list[Image]
    # How many later turns started without this one in the agent's memory.
    missed_by: int
    # See core/shared_runs.py.
    is_shared: bool
    is_streamed: bool

    @property
    def is_left_out(self) -> bool:
        """Whether a new follow-up would not be told of this turn."""
        return self.run.status in _CUT_SHORT and not self.run.erased_at

    @property
    def is_in_doubt(self) -> bool:
        return any(action.is_in_doubt for action in self.actions)

    @property
    def shows_a_wait(self) -> bool:
        return any(each["item"].is_pending for each in self.asked)

    @property
    def asks_requester(self) -> bool:
        return any(each["item"].is_pending and each["item"].for_requester for each in self.asked)


def get_streamed_run(actor: Actor, run_id: UUID) -> Run:
    run = customers.get_streamed_run(actor, run_id, None)
    if not _may_stream(actor, run):
        raise NotFound("run")
    return run


def _may_stream(actor: Actor, run: Run) -> bool:
    """An operator gets the reply whole: the model may be writing about a call that goes to another team."""
    return access.owns(actor, run) or actor.has(Role.AUDITOR)


def list_turns(actor: Actor, run: Run, live_workers: list[Worker]) -> list[Turn]:
    """Return the turns of the run's conversation that the actor may see, oldest first."""
    runs = list(access.visible_runs(actor).filter(conversation_id=run.conversation_id).order_by("created_at"))
    shared = shared_runs.withhold(actor, runs)
    requests = access.visible_requests(actor).filter(run__in=runs).order_by("created_at")
    asked = [
        request_detail.controls_context(actor, item, item.votes.all())
        if item.kind == Kind.QUESTION
        else {"item": item}
        for item in requests.filter(status=RequestStatus.PENDING) | requests.filter(kind=Kind.QUESTION)
    ]
    paused = pausing.paused_agents()
    cut_short = [each for each in runs if each.status in _CUT_SHORT]
    started = parts.load(inbox_rows.with_row_columns(markers.started_in(cut_short)).order_by("created_at"))
    outputs = images.outputs_of(runs)
    return [
        Turn(
            run=turn,
            asked=[each for each in asked if each["item"].run_id == turn.pk],
            delay=delays.delay_of(turn, live_workers, paused),
            actions=[
                Action(request.action_status, request if access.can_see(actor, request) else None)
                for request in started
                if request.run_id == turn.pk
            ],
            images=outputs[turn.pk],
            missed_by=sum(not later.remembers(turn) for later in runs[index + 1 :]),
            is_shared=turn.pk in shared,
            is_streamed=turn.status in _AT_WORK and _may_stream(actor, turn),
        )
        for index, turn in enumerate(runs)
    ]
