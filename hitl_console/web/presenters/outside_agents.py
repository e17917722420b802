"""The agents that run elsewhere, as far as their requests tell of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from django.db.models import Count

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.values import normalized
from hitl_console.core import access
from hitl_console.core.history import query
from hitl_console.core.models import OutsideTool, Pause, RequestStatus
from hitl_console.web.presenters.activities import Activity, RuleIndex, describe_activity

_MOST_TOOLS = 500
# Each request brings its own terms.
_GATE = dict.fromkeys(("risk", "team", "min_approvals"), "function")


@dataclass
class OutsideAgent:
    name: str
    last_asked_on: date
    waiting: int
    pause: Pause | None
    owners: set[str] = field(default_factory=set)
    activities: list[Activity] = field(default_factory=list)

    @property
    def owner_names(self) -> list[str]:
        return sorted(self.owners)


def list_agents(actor: Actor, rules: RuleIndex, pauses: Mapping[str, Pause]) -> list[OutsideAgent]:
    """By name."""
    pending = access.inbox_requests(actor).filter(status=RequestStatus.PENDING, run=None)
    waiting = dict(pending.values_list("agent").annotate(Count("pk")))
    agents: dict[str, OutsideAgent] = {}
    calls = set()
    for day, owner, agent, tool, activity in sorted(_tools_asked_about(actor), reverse=True):
        first = OutsideAgent(agent, day, waiting.get(agent, 0), pauses.get(normalized(agent)))
        agents.setdefault(agent, first).owners.add(owner)
        calls.add((agent, tool, activity))
    for agent, tool, activity in sorted(calls):
        if tool:
            published = {"tool": tool, "activity": activity, "gate": _GATE}
            agents[agent].activities.append(describe_activity(agent, published, rules))
    return sorted(agents.values(), key=lambda agent: agent.name.casefold())


def _tools_asked_about(actor: Actor) -> list[tuple[date, str, str, str, str]]:
    """A requester knows of their own, and an operator of those that their teams were asked about."""
    names = ("owner__username", "agent", "tool", "activity")
    tools = OutsideTool.objects.order_by("-last_asked_on", "-pk").values_list("last_asked_on", *names)
    if actor.has(Role.AUDITOR):
        return list(tools[:_MOST_TOOLS])
    asked = query.latest(actor).values_list("run", "created_at", *names)
    return [
        *tools.filter(owner=actor.user_id)[:_MOST_TOOLS],
        *{(at.date(), *rest) for run_id, at, *rest in asked if run_id is None},
    ]
