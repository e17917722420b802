"""The agents that run elsewhere, as far as their requests tell of them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class OutsideAgent:
    name: str
    last_asked_on: date
    waiting: int
    pause: Pause | None
    owner_names: list[str]
    activities: list[Activity]


def list_agents(actor: Actor, rules: RuleIndex, pauses: Mapping[str, Pause]) -> list[OutsideAgent]:
    """By name."""
    pending = access.inbox_requests(actor).filter(status=RequestStatus.PENDING, run=None)
    waiting = dict(pending.values_list("agent").annotate(Count("pk")))
    by_agent = defaultdict(list)
    for each in sorted(_tools_asked_about(actor), reverse=True):
        by_agent[each[2]].append(each)
    strict = OutsideTool.objects.filter(needs_named_rule=True, agent__in=list(by_agent))
    agents, by_name_only = [], set(strict.values_list("agent", "tool", "activity"))
    for name, asked in by_agent.items():
        calls = sorted({(tool, activity) for *_, tool, activity in asked if tool})
        published = [{"tool": tool, "activity": activity, "gate": _GATE} for tool, activity in calls]
        activities = [
            describe_activity(name, each, rules, needs_named_rule=(name, *call) in by_name_only)
            for call, each in zip(calls, published, strict=True)
        ]
        owners = sorted({owner for _, owner, *_ in asked})
        last, pause = asked[0][0], pauses.get(normalized(name))
        agents.append(OutsideAgent(name, last, waiting.get(name, 0), pause, owners, activities))
    return sorted(agents, key=lambda agent: agent.name.casefold())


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
