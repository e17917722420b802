"""A worker process: Celery's threads take runs, and ours renew leases, sweep and send messages."""

import gc
import logging
import os
import resource
import socket
import sys
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from typing import NoReturn
from uuid import uuid4

from django.conf import settings
from django.db import Error as DatabaseError

from hitl_console import hints
from hitl_console.audit import sealing
from hitl_console.base import chores, stalls, storage
from hitl_console.base.db import alias_for_leases, release_connection
from hitl_console.base.encryption import Unreadable
from hitl_console.base.values import digest
from hitl_console.core import data_keys, masking, restores, runs
from hitl_console.core.history import day_summaries, old_credentials
from hitl_console.core.locks import Lease
from hitl_console.core.models import Agent, Run, WorkerState
from hitl_console.core.requests import rule_changes
from hitl_console.core.runs import Claimant, catalogue, markers
from hitl_console.core.tracing import process as tracing
from hitl_console.core.tracing.rows import send_unsent
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.relay import relay
from hitl_console.engine.attempts.room import Room
from hitl_console.engine.attempts.threads import WorkerThreads
from hitl_console.engine.registry import Registration
from hitl_console.griptape.agents.describing import describe
from hitl_console.griptape.agents.loading import Loaded, load_agents
from hitl_console.griptape.framework import new_runner
from hitl_console.griptape.patches import hooks
from hitl_console.griptape.rehearsal import rehearse
from hitl_console.notifications import dispatcher
from hitl_console.worker import leases, sweeper, tasks
from hitl_console.worker.held_runs import HeldRuns
from hitl_console.worker.slots import Slots

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0
_TIDY_SECONDS = 10
_SLOW_SWEEP_SECONDS = 60
_WATCH_SECONDS = 0.2
# Longer than a web process's, as a worker has more else to do.
_SEALING_PATIENCE = 0.7
EXIT_SLOTS_LOST = 75


class WorkerService:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._contact = leases.Contact()
        self._name = f"{socket.gethostname()[:150]}:{os.getpid()}:{uuid4().hex[:4]}"
        hooks.apply()
        self._loaded = self._load()
        # After the agents' files, which may patch Griptape too.
        rehearse()
        found = self._loaded.agents
        self._described = [agent for name in sorted(found) if (agent := self._describe(found[name]))]
        self._loaded.agents = {agent.name: found[agent.name] for agent in self._described}
        # Event listeners that agent files add on import live in this context.
        self._context = copy_context()
        self._runner = new_runner(
            self._loaded.agents,
            room=Room(settings.HITL_HELD_RUNS, settings.HITL_HOLD_SECONDS),
            threads=WorkerThreads,
            is_cut_off=self._contact.is_recovering,
        )
        self._host = self._runner.host
        self._slots = Slots(concurrency, list(self._host.agents))
        self._held = HeldRuns(self._runner)
        self._published_state = WorkerState.READY
        self._stop = threading.Event()
        self._exit_code = 0
        self._notifier = threading.Thread(target=dispatcher.run, args=[self._stop], daemon=True)

    def run(self) -> NoReturn:
        for error in self._loaded.errors:
            logger.error("%s", error)
        agents = sorted(self._host.agents)
        catalogue.publish_agents(self._described)
        self._host.worker = Claimant(self._name, catalogue.first_seen(self._version_of(self._described)))
        errors = [masking.scrub_output(error) for error in self._loaded.errors]
        catalogue.announce_worker(
            self._name, agents=agents, load_errors=errors, concurrency=self._concurrency
        )
        release_connection()
        # Each held run may keep a socket to its model, and the usual limit is 1,024.
        with suppress(ValueError):
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        chores.every(settings.HITL_LEASE_SECONDS / 4, self._renew_leases)
        chores.every(_SWEEP_SECONDS, self._sweep)
        chores.every(_SWEEP_SECONDS, self._publish_state)
        chores.every(_SWEEP_SECONDS, restores.notice)
        chores.every(_SWEEP_SECONDS, rule_changes.catch_up)
        chores.every(_SWEEP_SECONDS, old_credentials.mask_some)
        chores.every(_SLOW_SWEEP_SECONDS, markers.note_lost_after_cancel)
        chores.every(_TIDY_SECONDS, sweeper.tidy)
        chores.every(_SLOW_SWEEP_SECONDS, day_summaries.keep_up)
        chores.every(data_keys.HEARTBEAT_SECONDS, self._check_data_keys)
        chores.every(_SWEEP_SECONDS, self._give_up_hung_runs)
        chores.every(_WATCH_SECONDS, self._exit_when_drained)
        if sender := tracing.start():
            sender.serve_agents()
            chores.every(_SWEEP_SECONDS, send_unsent)
        self._held.watch_in_background()
        hints.gather_page_hints()
        relay.start()
        sealing.seal_in_background(_SEALING_PATIENCE)
        stalls.watch_in_background()
        self._notifier.start()
        logger.info("Worker ready with %d slots for: %s", self._concurrency, ", ".join(agents) or "no agents")
        # What was imported lives for good, and scanning it again stalls every thread.
        gc.freeze()
        tasks.consume(self._name, agents, self._concurrency, wake=self._work, on_stop=self._drain)
        if not self._host.draining:
            logger.error("Celery stopped taking runs. Exiting, to be restarted.")
            self._exit_code = 1
        self._runner.drain()
        threading.Event().wait()
        raise AssertionError("The watcher ends the process.")

    def _load(self) -> Loaded:
        return load_agents(settings.HITL_AGENTS)

    def _describe(self, registration: Registration) -> Agent | None:
        """None leaves the agent out of this worker."""
        return describe(registration)

    def _version_of(self, described: list[Agent]) -> str:
        """By the agents' own files, and by their tools, which may come from other files."""
        files = dict.fromkeys(self._host.agents[agent.name].file for agent in described)
        sources = [file.read_bytes().hex() for file in files if file.is_file()]
        return digest([sources, [(agent.name, agent.activities) for agent in described]])

    def _work(self) -> None:
        """Take runs until none is left. The database says which comes next, not the order of the wake-ups."""
        while taken := self._slots.fill(self._claim):
            attempt, slot = taken
            attempt.waiter.slot = slot
            try:
                threading.Thread(target=self._work_on, args=[attempt], name="agent").start()
            except RuntimeError as error:
                slot.give_up()
                self._host.room.shrink()
                attempt.store(runs.park, attempt.lease, {}, f"Its worker could not start a thread ({error}).")
                time.sleep(_SWEEP_SECONDS)
                return
            # Meanwhile Celery leaves further wake-ups to other workers.
            slot.was_given_up.wait()

    def _work_on(self, attempt: Attempt) -> None:
        try:
            self._runner.work_on(attempt, self._context)
        finally:
            attempt.waiter.slot.give_up()

    def _claim(self, agents: list[str]) -> Attempt | None:
        try:
            return self._runner.claim(None, agents)
        except DatabaseError as error:
            logger.warning("Cannot claim a run yet: %s", error)
            return None

    def _drain(self) -> None:
        # Only a flag: this runs in a signal handler, which may have interrupted a lock's holder.
        self._host.draining = True

    def _renew_leases(self) -> None:
        try:
            leases.renew(self._runner.live_attempts())
            if not self._stop.is_set():
                catalogue.keep_worker_alive(self._name, using=alias_for_leases())
        except DatabaseError:
            self._contact.note_failure()
            raise
        self._contact.note_success()

    def _sweep(self) -> None:
        sweeper.sweep(self._may_reclaim)
        if not self._contact.is_recovering():
            runs.fail_declined()
        if not self._host.draining:
            sweeper.wake_for_queued(self._slots.open_to(), self._host.worker, self._slots.free)

    def _may_reclaim(self, run: Run) -> bool:
        own = (attempt.lease for attempt in self._runner.live_attempts() if not attempt.abandoned)
        return self._contact.is_steady() and Lease(run.pk, run.attempt) not in own

    def _check_data_keys(self) -> None:
        try:
            data_keys.heartbeat()
        except Unreadable as error:
            logger.error("%s Draining, to be restarted with that key.", error)
            self._exit_code = 1
            self._runner.drain()

    def _publish_state(self) -> None:
        """Let pages say why a queued run is not being taken."""
        if self._host.draining:
            state = WorkerState.STOPPING
        elif not self._held.has_redis:
            state = WorkerState.NO_REDIS
        else:
            state = WorkerState.READY if self._slots.free > 0 else WorkerState.BUSY
        if state != self._published_state:
            catalogue.set_worker_state(self._name, state)
            self._published_state = state

    def _give_up_hung_runs(self) -> None:
        if not self._contact.is_recovering():
            leases.abandon_hung(self._runner.live_attempts())
        if 2 * (lost := self._slots_lost()) >= self._concurrency and not self._host.draining:
            logger.error(
                "%d of %d slots are lost to hung calls. Draining, to be restarted.", lost, self._concurrency
            )
            self._exit_code = EXIT_SLOTS_LOST
            self._runner.drain()

    def _slots_lost(self) -> int:
        """Python cannot stop a thread, so each hung call costs a slot until it returns."""
        return sum(attempt.abandoned for attempt in self._runner.live_attempts())

    def _exit_when_drained(self) -> None:
        if self._host.draining:
            self._runner.drain()
            self._slots.stop_waiting()
            if max(self._slots.busy, len(self._runner.live_attempts())) <= self._slots_lost():
                self._exit()

    def _exit(self) -> NoReturn:
        self._stop.set()
        with suppress(DatabaseError):
            catalogue.retire_worker(self._name)
            sealing.seal()
        self._notifier.join(timeout=3)
        storage.checkpoint()
        tracing.stop()
        sys.stdout.flush()
        sys.stderr.flush()
        # A normal exit would wait for the hung threads.
        os._exit(self._exit_code)
