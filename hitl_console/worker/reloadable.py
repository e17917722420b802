"""A worker of `up --reload`. It serves each of its agents until a newer worker has loaded that agent."""

import sys
import threading
from collections.abc import Container
from pathlib import Path
from typing import NoReturn, cast

from celery import signals
from django.conf import settings
from wrapt import ObjectProxy

from hitl_console.base import chores
from hitl_console.core.models import Agent
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.host import Host
from hitl_console.engine.registry import Registration, registrations
from hitl_console.griptape.agents.describing import describe
from hitl_console.griptape.agents.loading import RESTART, Loaded
from hitl_console.worker import sweeper
from hitl_console.worker.link import START, Link, Prepared, Ready
from hitl_console.worker.service import WorkerService

_WAKE_SECONDS = 0.1


class _HostOfAgent(ObjectProxy):
    """To the runs of an agent that has moved to a newer worker, this one is shutting down."""

    def __init__(self, host: Host, agent: str, served: Container[str]) -> None:
        super().__init__(host)
        self._self_agent, self._self_served = agent, served

    @property
    def draining(self) -> bool:
        return self.__wrapped__.draining or self._self_agent not in self._self_served


class ReloadableService(WorkerService):
    def __init__(self, concurrency: int, link: Link) -> None:
        self._link = link
        super().__init__(concurrency)
        self._served = set(self._loaded.agents)

    def run(self) -> NoReturn:
        modules = (sys.modules.get(source) for source in settings.HITL_AGENTS if not Path(source).exists())
        rivals = {registration.name for registration in registrations.values()} - self._served
        self._link.send(
            Prepared(
                agents=frozenset(self._served),
                faulty=frozenset(agent.name for agent in self._described if _is_faulty(agent)),
                broken=frozenset(self._link.broken | rivals),
                errors=self._loaded.errors,
                folders=[
                    Path(each).resolve() for module in modules for each in getattr(module, "__path__", ())
                ],
            )
        )
        self._link.may_serve.wait()
        threading.Thread(target=self._follow_orders, name="orders", daemon=True).start()
        signals.worker_ready.connect(lambda **_: self._begin(), weak=False)
        super().run()

    def _begin(self) -> None:
        self._link.send(Ready(self._name))
        chores.every(_WAKE_SECONDS, self._repeat_wake_ups)

    def _load(self) -> Loaded:
        if error := self._link.order.skip.get(START):
            self._link.broken.add(START)
            return Loaded(errors=[error])
        loaded = super()._load()
        loaded.errors = [error.removesuffix(f" {RESTART}") for error in loaded.errors]
        return loaded

    def _describe(self, registration: Registration) -> Agent | None:
        """An agent whose factory fails is left to the older worker in which it works."""
        step = f"The factory of {registration.name!r}"
        try:
            with self._link.step(step):
                agent = describe(registration)
        except RuntimeError as skipped:
            self._loaded.errors.append(f"{registration.place}: {skipped}.")
            return None
        if _is_faulty(agent) and agent.name in self._link.order.good:
            self._link.broken.add(step)
            self._loaded.errors.append(f"{registration.place}: {step} failed: {agent.listing_error}")
            return None
        return agent

    def _follow_orders(self) -> None:
        for agents in self._link.agents_to_serve():
            self._served &= agents
            for attempt in self._runner.live_attempts():
                attempt.waiter.rouse()
        self._runner.drain()

    def _claim(self, agents: list[str]) -> Attempt | None:
        served = [agent for agent in agents if agent in self._served]
        if served and (attempt := super()._claim(served)):
            attempt.host = cast(Host, _HostOfAgent(self._host, attempt.run.agent, self._served))
            return attempt
        return None

    def _repeat_wake_ups(self) -> None:
        """Older workers still listen to all their queues, and so take some of this one's wake-ups."""
        if not self._host.draining:
            agents = self._served.intersection(self._slots.open_to())
            sweeper.wake_for_queued(agents, self._host.worker, self._slots.free)


def _is_faulty(agent: Agent) -> bool:
    """A factory that reads a run's context may well fail without one."""
    return bool(agent.listing_error) and not agent.varies_by_run
