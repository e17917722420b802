"""Which agents exist and which workers are alive, as workers publish it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import QuerySet

from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import invalid_field
from hitl_console.core.models import Agent, CodeVersion, Worker

_FORGET_WORKER_AFTER = timedelta(days=1)


def publish_agents(agents: Sequence[Agent]) -> None:
    with transaction():
        Agent.objects.bulk_create(
            sorted(agents, key=lambda agent: agent.name),
            update_conflicts=True,
            unique_fields=["name"],
            update_fields=[
                "description",
                "activities",
                "listing_error",
                "varies_by_run",
                "scripted",
                "team",
                "published_at",
            ],
        )


def first_seen(digest: str) -> datetime:
    with transaction():
        return CodeVersion.objects.get_or_create(digest=digest, defaults={"first_seen": clock.now()})[
            0
        ].first_seen


def announce_worker(name: str, *, agents: list[str], load_errors: list[str], concurrency: int) -> None:
    with transaction():
        Worker.objects.filter(alive_until__lt=clock.now() - _FORGET_WORKER_AFTER).delete()
        Worker(name, agents, load_errors, concurrency, clock.now(), _alive_until()).save()


def keep_worker_alive(name: str, *, using: str) -> None:
    Worker.objects.using(using).filter(name=name).update(alive_until=_alive_until())


def set_worker_state(name: str, state: str) -> None:
    Worker.objects.filter(name=name).update(state=state)


def supersede_worker(name: str, *, agents: list[str]) -> None:
    """Its load errors are about files that have changed since."""
    Worker.objects.filter(name=name).update(agents=agents, load_errors=[], is_superseded=True)


def retire_worker(name: str) -> None:
    Worker.objects.filter(name=name).update(alive_until=clock.now())


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(alive_until__gt=clock.now()).order_by("name")


def has_live_worker() -> bool:
    return sql.first(Worker, alive_until__gt=clock.now(), only="alive_until", limit=1) is not None


def served_agents() -> set[str]:
    return {agent for worker in live_workers() for agent in worker.agents}


def forget_unserved_agents() -> None:
    """Drop agents that no live worker has.

    Only `up` does this, as it knows that no other worker will come back.
    """
    Agent.objects.exclude(name__in=served_agents()).delete()


def known_agent(name: str) -> str:
    """The agent's name as it was registered.

    An agent stays known while its workers are down, and its runs queue.
    """
    names = list(Agent.objects.order_by("name").values_list("name", flat=True))
    for known in names:
        if known.lower() == name.strip().lower():
            return known
    hint = f"Registered agents: {', '.join(names)}." if names else "No worker has registered any agent yet."
    remedy = "A new agent needs @register, and `up --reload` or a restart of the worker."
    raise invalid_field("agent", f"There is no agent {name[:100]!r}. {hint} {remedy}", "unknown_agent")


def _alive_until() -> datetime:
    return clock.now() + timedelta(seconds=settings.HITL_LEASE_SECONDS)
