"""What pages say of an approved action that has no result: why, and what may still happen."""

from dataclasses import dataclass

from hitl_console.accounts.actors import Actor
from hitl_console.base import sql
from hitl_console.core import access, pausing
from hitl_console.core.models import ActionStatus, Kind, Request, RequestStatus, RunStatus
from hitl_console.core.outside import pickup


@dataclass(frozen=True)
class ActionNote:
    text: str
    # The open request that asks what became of the action, if the reader may see it.
    recovery: Request | None = None


def action_note(actor: Actor, request: Request) -> ActionNote | None:
    if request.action_status == ActionStatus.SKIPPED:
        return ActionNote(request.void_because or "Why it was not used has been erased.")
    if request.action_status == ActionStatus.UNKNOWN:
        return _about_unknown(actor, request)
    if request.status == RequestStatus.APPROVED and request.is_unused:
        return ActionNote(_about_unstarted(request))
    return None


def _about_unstarted(request: Request) -> str:
    if request.is_too_old_to_use:
        return "The approval was not used in time, so nothing runs on it."
    is_paused = bool(*sql.read(pausing.pause_of(request.agent)))
    if request.run_id and is_paused:
        return "Its agent is paused. It can start once an admin resumes that."
    if request.run_id:
        return "It starts when a worker picks it up."
    if is_paused:
        return (
            "Its agent is paused, so nothing has run. It runs only if the agent still wants it once resumed."
        )
    if pickup.is_left_waiting(request):
        return (
            "Nothing has run. Its agent has not come for it, and may have timed out, been stopped or exited. "
            "It runs only if the agent comes back."
        )
    return "It starts only if its agent is still waiting for it."


def _about_unknown(actor: Actor, request: Request) -> ActionNote:
    if run := request.run:
        said = "It was cut off before it gave a result."
        recoveries = run.requests.filter(kind=Kind.RECOVERY, key__startswith=f"{request.step_key}/")
    else:
        said, recoveries = "Its agent never reported a result.", request.recoveries.filter(kind=Kind.RECOVERY)
    if recovery := recoveries.filter(status=RequestStatus.PENDING).first():
        if access.can_see(actor, recovery):
            return ActionNote(said, recovery)
        return ActionNote(f"{said} Other people are being asked what happened.")
    if request.void_because and not run:
        return ActionNote(request.void_because)
    if run and run.is_active:
        return ActionNote(f"{said} It may have taken effect.")
    ended = "It was erased"
    if run:
        ended = "Its run was cancelled" if run.status == RunStatus.CANCELLED else "Its run has ended"
    return ActionNote(
        f"{said} {ended}, so nobody is being asked what happened. Check whether it took effect."
    )
