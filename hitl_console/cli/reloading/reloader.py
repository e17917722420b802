"""Starting a worker for each change, and moving each agent to the newest worker that could load it."""

import os
from collections.abc import Callable
from dataclasses import replace

from django.core.management import CommandError

from hitl_console.base import environment
from hitl_console.base.db import release_connection
from hitl_console.cli.processes import Processes
from hitl_console.cli.reloading.sources import Sources, drop_bytecode
from hitl_console.cli.reloading.workers import Spare, Worker
from hitl_console.core.runs import catalogue
from hitl_console.worker.link import START, Failed, Imported, Load, Prepared, Ready

_PATIENCE_SECONDS = 5
# So that a file which hangs does not delay every later save as long.
_SECOND_CHANCE_SECONDS = 1


class Reloader:
    """To `Processes` this is one child. It does its work when it is polled."""

    def __init__(self, children: Processes, env: dict[str, str], say: Callable[[str], None]) -> None:
        self._say = say
        self._spare = Spare(children, env)
        self._sources = Sources(environment.words("HITL_AGENTS", "agents"))
        self.is_serving = False
        self._is_stopping = False
        # Each skips one more step than the one before, which is slow in that step and may yet finish.
        self._loading = [self._spare.fork(Load(frozenset()))]
        # Oldest first. The newest has every agent that loads, and the errors of the rest.
        self._serving: list[Worker] = []
        self._draining: list[Worker] = []
        self._latest = Prepared(frozenset(), frozenset(), frozenset(), [], [])
        self._faulty: frozenset[str] = frozenset()
        # For each agent that an older worker keeps, what broke when it stopped loading.
        self._blame: dict[str, frozenset[str]] = {}
        children.adopt("worker", self)

    def poll(self) -> int | None:
        for worker in self._draining:
            list(worker.reports())
        self._draining = [worker for worker in self._draining if not worker.has_ended]
        if self._is_stopping:
            return None if self._draining else 0
        self._follow_serving()
        self._follow_changes()
        # One handover at a time.
        if all(worker.name for worker in self._serving):
            self._follow_loading()
        return None

    def terminate(self) -> None:
        self._is_stopping = True
        self._drop_loading(0)
        for worker in self._serving.copy():
            self._retire(worker)
        self._sources.close()

    def kill(self) -> None:
        for worker in self._draining:
            worker.kill()

    def _follow_changes(self) -> None:
        if changed := self._sources.changed():
            others = f" and {len(changed) - 1} more" if changed[1:] else ""
            self._say(f"{os.path.relpath(changed[0])}{others} changed.")
            self._drop_loading(0)
            drop_bytecode(changed)
            served = frozenset(agent for worker in self._serving for agent in worker.agents)
            self._loading.append(self._spare.fork(Load(good=served - self._faulty)))

    def _follow_loading(self) -> None:
        for place, worker in enumerate(self._loading):
            for report in worker.reports():
                match report:
                    case Imported():
                        self._sources.add_file(report.file, report.stamp)
                    case Failed():
                        return self._try_without(place, START, report.error)
                    case Prepared():
                        self._drop_loading(place + 1)
                        return self._hand_over(self._loading.pop(), report)
            if worker.has_ended:
                step = worker.step or START
                return self._try_without(place, step, f"{step} ended the process while it was loading")
            failed_before = self._serving and worker.step in self._serving[-1].order.skip
            if worker.turns_slow(_SECOND_CHANCE_SECONDS if failed_before else _PATIENCE_SECONDS):
                return self._try_without(place, worker.step, f"{worker.step} is still loading, and may hang")
        return None

    def _try_without(self, place: int, step: str, why: str) -> None:
        """Start a worker that skips this step, so that the other agents are served and the error is shown."""
        worker = self._loading[place]
        if START in worker.order.skip:
            raise CommandError(f"The worker cannot start, so everything was stopped. {why}")
        self._drop_loading(place if worker.has_ended or step == START else place + 1)
        self._loading.append(self._spare.fork(replace(worker.order, skip={**worker.order.skip, step: why})))

    def _drop_loading(self, start: int) -> None:
        for worker in self._loading[start:]:
            worker.kill()
        del self._loading[start:]

    def _hand_over(self, new: Worker, loaded: Prepared) -> None:
        """An agent that is gone keeps its worker while something that broke at that time is still broken."""
        newly_broken = loaded.broken - self._latest.broken
        gone = {agent for worker in self._serving for agent in worker.agents} - loaded.agents
        blame = {agent: self._blame.get(agent, frozenset()) & loaded.broken or newly_broken for agent in gone}
        self._blame = {agent: causes for agent, causes in blame.items() if causes}
        self._faulty = self._faulty - loaded.agents | loaded.faulty
        self._latest = loaded
        for old in self._serving.copy():
            old.serve(old.agents.intersection(self._blame))
            if not old.agents:
                self._retire(old)
        new.serve(loaded.agents)
        self._serving.append(new)
        self._sources.expect(loaded.folders, loaded.errors)

    def _retire(self, worker: Worker) -> None:
        worker.stop()
        self._serving.remove(worker)
        self._draining.append(worker)

    def _follow_serving(self) -> None:
        for worker in self._serving:
            for report in worker.reports():
                match report:
                    case Imported():
                        self._sources.add_file(report.file, report.stamp)
                    case Ready():
                        worker.name = report.name
                        self._announce()
            if worker.has_ended:
                raise CommandError("The worker ended, so everything was stopped. Anything it said is above.")

    def _announce(self) -> None:
        for old in self._draining + self._serving[:-1]:
            catalogue.supersede_worker(old.name, agents=sorted(old.agents))
        catalogue.forget_unserved_agents()
        release_connection()
        if self.is_serving:
            kept = f" Still on the last good code: {', '.join(sorted(self._blame))}." if self._blame else ""
            self._say(f"Reloaded: {', '.join(sorted(self._latest.agents)) or 'no agents'}.{kept}")
        self.is_serving = True
