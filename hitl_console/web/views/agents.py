"""The Agents page: registered and outside agents, what happens to a call of each tool, and live workers."""

from django.contrib import messages
from django.db.models import F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.values import normalized
from hitl_console.core import pausing
from hitl_console.core.history import query
from hitl_console.core.models import ACTIVE, Agent, Pause, Rule, Worker
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules import visible_rules
from hitl_console.core.runs import catalogue
from hitl_console.web.decorators import button, page
from hitl_console.web.presenters import outside_agents
from hitl_console.web.presenters.activities import RuleIndex, describe_activity
from hitl_console.web.presenters.suggestions import sees_every_agent


@page()
def agents(request: HttpRequest, actor: Actor) -> HttpResponse:
    workers = list(catalogue.live_workers())
    standing = Q(
        pk__in=visible_rules(actor).filter(Q(run__status__in=ACTIVE) | Q(session__isnull=False)).values("pk")
    )
    in_force = Rule.objects.filter(LASTING | standing, enabled=True).order_by("pk")
    enabled = list(in_force.annotate(run_agent=F("run__agent")))
    pauses, listed = {pause.name: pause for pause in Pause.objects.all()}, []
    known = _known_agents(actor)
    rules, served = RuleIndex(enabled), {name for worker in workers for name in worker.agents}
    last_good = {name for worker in workers if worker.is_superseded for name in worker.agents}
    for agent in known:
        listed.append(
            {
                "agent": agent,
                "pause": pauses.get(normalized(agent.name)),
                "served": agent.name in served,
                "is_last_good": agent.name in last_good,
                "activities": [describe_activity(agent.name, each, rules) for each in agent.activities],
            }
        )
    context = {
        "agents": listed,
        "outside": outside_agents.list_agents(
            actor, RuleIndex(rule for rule in enabled if not rule.run_id), pauses
        ),
        "last_good": [agent.name for agent in known if agent.name in last_good],
        "has_worker": bool(workers),
        "workers": _known_workers(actor, workers, {agent.name for agent in known}),
        "sees_every_agent": sees_every_agent(actor),
        "load_errors": list(dict.fromkeys(error for worker in workers for error in worker.load_errors)),
        # An error from a developer's code can quote anything, and not every secret can be recognised.
        "sees_errors": actor.has(Role.ADMIN),
        # A rule's name or condition would tell a requester how to stay under it, and its terms name teams.
        "sees_rules": actor.has(Role.AUDITOR),
    }
    return render(request, "agents.html", context)


def _known_agents(actor: Actor) -> list[Agent]:
    """An operator gets those that asked their teams, each with only the tools that it asked about."""
    registered = list(Agent.objects.order_by("name"))
    if sees_every_agent(actor):
        return registered
    calls = set(query.latest(actor).values_list("agent", "tool", "activity"))
    for agent in registered:
        agent.activities = [
            each for each in agent.activities if (agent.name, each["tool"], each["activity"]) in calls
        ]
    asking = {name for name, _, _ in calls}
    return [agent for agent in registered if agent.name in asking]


def _known_workers(actor: Actor, workers: list[Worker], agent_names: set[str]) -> list[Worker]:
    if sees_every_agent(actor):
        return workers
    for worker in workers:
        worker.agents = [name for name in worker.agents if name in agent_names]
    return [worker for worker in workers if worker.agents]


@button(Role.ADMIN)
def pause(request: HttpRequest, actor: Actor) -> HttpResponse:
    agent = pausing.pause(actor=actor, agent=request.POST.get("agent", "")).agent
    messages.success(request, f"{agent} is paused. Calls that have started will finish.")
    return redirect("agents")


@button(Role.ADMIN)
def resume(request: HttpRequest, actor: Actor) -> HttpResponse:
    messages.success(
        request, f"{pausing.resume(actor=actor, agent=request.POST.get('agent', ''))} is resumed."
    )
    return redirect("agents")
