"""Pausing an agent: its runs stop before their next model or tool call, and go on when it is resumed."""

from hitl_console import hints
from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, NotFound
from hitl_console.base.values import clean_name, normalized
from hitl_console.core.models import Agent, OutsideTool, Pause, Run, RunStatus

# Each wake-up keeps one of a worker's slots busy until the queue is empty, and sweepers send any more.
_WAKE_UPS = 32


class AgentPaused(Conflict):
    def __init__(self, agent: str) -> None:
        super().__init__("agent_paused", f"The agent {agent!r} is paused. An admin can resume it.")


def pause(*, actor: Actor, agent: str) -> Pause:
    actor.require(Role.ADMIN, "Pausing an agent")
    agent = _known(agent)
    with transaction():
        fields = {"agent": agent, "by": actor.name, "since": clock.now()}
        row, is_new = Pause.objects.get_or_create(name=normalized(agent), defaults=fields)
        if is_new:
            log.record("agent.paused", actor, {"name": agent}, agent=agent)
            hints.pauses_changed()
    return row


@consent.guarded("resume_agent")
def resume(*, actor: Actor, agent: str) -> str:
    """Gives the agent's name as it is known."""
    actor.require(Role.ADMIN, "Resuming an agent")
    agent = _known(agent)
    with transaction():
        if row := Pause.objects.select_for_update().filter(name=normalized(agent)).first():
            before, after = (
                {"agent": agent, "paused": True, "paused by": row.by},
                {"agent": agent, "paused": False},
            )
            subject = consent.subject_of("agents", row.name)
            consent.review(
                actor, consent.Proposed(f"Resume the agent {agent}", subject, before, after, unseen=row.since)
            )
            row.delete()
            log.record("agent.resumed", actor, {"name": agent}, agent=agent)
            hints.pauses_changed()
            queued = Run.objects.filter(agent=agent, status=RunStatus.QUEUED)
            for run_id in queued.values_list("pk", flat=True)[:_WAKE_UPS]:
                hints.run_queued(run_id, agent)
    return agent


def pause_of(agent: str) -> sql.Query[Pause]:
    return sql.query(Pause, name=normalized(agent))


def require_unpaused(agent: str, found: list[Pause] | None = None) -> None:
    """`found` is the result of `pause_of`, for a caller that has read it along with other rows."""
    if sql.read(pause_of(agent))[0] if found is None else found:
        raise AgentPaused(agent)


def paused_agents() -> set[str]:
    return set(Pause.objects.values_list("agent", flat=True))


def _known(agent: str) -> str:
    """A misspelt name must not look like a pause that worked."""
    wanted = normalized(clean_name(agent, "agent", required=True))
    for model, column in ((Agent, "name"), (OutsideTool, "agent"), (Pause, "agent")):
        for name in model._default_manager.values_list(column, flat=True).distinct():
            if normalized(name) == wanted:
                return name
    raise NotFound("agent")
