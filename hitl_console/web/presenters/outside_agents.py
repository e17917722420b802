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
    """By name. Someone who is only a requester sees their own."""
    tools = OutsideTool.objects.select_related("owner").order_by("-last_asked_on", "-pk")
    if not (actor.has(Role.OPERATOR) or actor.has(Role.AUDITOR)):
        tools = tools.filter(owner=actor.user_id)
    pending = access.inbox_requests(actor).filter(status=RequestStatus.PENDING, run=None)
    waiting = dict(pending.values_list("agent").annotate(Count("pk")))
    by_agent = defaultdict(list)
    for each in tools[:_MOST_TOOLS]:
        by_agent[each.agent].append(each)
    agents = []
    for name, asked in by_agent.items():
        calls = sorted({(each.tool, each.activity) for each in asked if each.tool})
        published = [{"tool": tool, "activity": activity, "gate": _GATE} for tool, activity in calls]
        activities = [describe_activity(name, each, rules) for each in published]
        owners = sorted({each.owner.username for each in asked})
        last, pause = asked[0].last_asked_on, pauses.get(normalized(name))
        agents.append(OutsideAgent(name, last, waiting.get(name, 0), pause, owners, activities))
    return sorted(agents, key=lambda agent: agent.name.casefold())
