"""The names of agents, tools and people that a viewer may be offered in filters, forms and lists."""

from collections.abc import Iterable

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, User
from hitl_console.core.history import query
from hitl_console.core.models import Agent, OutsideTool, Vote

Call = tuple[str, str, str]  # agent, tool and activity
_MOST_OUTSIDE_TOOLS = 2000


def known_calls() -> list[Call]:
    """All that workers have registered or outside agents asked about."""
    registered = [
        (agent.name, call["tool"], call["activity"])
        for agent in Agent.objects.all()
        for call in agent.activities
    ]
    outside = OutsideTool.objects.exclude(tool="").order_by("-last_asked_on")
    return [*registered, *outside.values_list("agent", "tool", "activity")[:_MOST_OUTSIDE_TOOLS]]


def sees_every_agent(actor: Actor) -> bool:
    """Of those that are registered. A requester may start any; an operator knows those that ask them."""
    return actor.has(Role.AUDITOR) or actor.has(Role.REQUESTER)


def agent_names(actor: Actor) -> list[str]:
    """The registered agents that the actor may know of."""
    agents = Agent.objects.order_by("name")
    if not sees_every_agent(actor):
        agents = agents.filter(name__in=query.latest(actor).values("agent"))
    return list(agents.values_list("name", flat=True))


def name_suggestions(calls: Iterable[Call] | None = None) -> dict[str, list[str]]:
    """By default, of all known calls."""
    # A browser would show a hidden character in a suggestion as it is.
    calls = [call for call in (known_calls() if calls is None else calls) if "".join(call).isprintable()]
    activities = {f"{tool}.{activity}" for _, tool, activity in calls if activity}
    return {
        "agents": sorted({agent for agent, _, _ in calls}),
        "tools": sorted({tool for _, tool, _ in calls if tool} | activities),
    }


def history_suggestions(actor: Actor) -> dict[str, list[str]]:
    """An operator is offered only the names in their teams' latest requests."""
    people, calls = User.objects.order_by("username"), None
    if not actor.has(Role.AUDITOR):
        latest = query.latest(actor)
        calls = set(latest.values_list("agent", "tool", "activity"))
        people = people.filter(pk__in=Vote.objects.filter(request__in=latest.values("pk")).values("user"))
    return {**name_suggestions(calls), "people": list(people.values_list("username", flat=True))}
