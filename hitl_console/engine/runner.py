"""One attempt at a run: claim it, rebuild its agent, replay the journal, go on, and say how it ended."""

import logging
import threading
import traceback
from asyncio import CancelledError
from collections.abc import Callable, Collection
from contextlib import suppress
from contextvars import Context
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import chain
from uuid import UUID

from hitl_console.base import clock, logs
from hitl_console.base.db import release_connection
from hitl_console.base.secrecy import Secrets
from hitl_console.core import runs
from hitl_console.core.runs import journal, late_secrets, tracebacks
from hitl_console.engine.attempts import scopes, spans
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.host import Host
from hitl_console.engine.exceptions import (
    CannotReplay,
    Drain,
    Interruption,
    ModelOutage,
    Paused,
    RunFailure,
    StoreFailure,
    Superseded,
    Suspend,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    output: str
    is_cut_short: bool
    # To call once the run has succeeded.
    commit_history: Callable[[], None]


# Builds the agent and runs it in this scope.
RunAgent = Callable[[scopes.Scope], Finished]


class Runner:
    def __init__(self, host: Host, run_agent: RunAgent) -> None:
        self.host, self._run_agent = host, run_agent
        # A run has several if an earlier one hangs.
        self._attempts: dict[UUID, frozenset[Attempt]] = {}
        self._lock = threading.Lock()

    def claim(self, run_id: UUID | None, agents: Collection[str]) -> Attempt | None:
        asked_at = clock.elapsed()
        try:
            run = None if self.host.draining else runs.claim(run_id, agents=agents, worker=self.host.worker)
        finally:
            release_connection()
        return Attempt(run, self.host, asked_at) if run else None

    def work_on(self, attempt: Attempt, context: Context) -> None:
        run_id = attempt.run.pk
        with self._lock:
            self._attempts[run_id] = self._attempts.get(run_id, frozenset()) | {attempt}
        try:
            attempt.threads.run_agent(partial(context.copy().run, _traced_attempt, attempt, self._run_agent))
        finally:
            with self._lock:
                self._attempts[run_id] -= {attempt}
                if not self._attempts[run_id]:
                    del self._attempts[run_id]

    def live_attempts(self) -> list[Attempt]:
        return list(chain(*self._attempts.copy().values()))

    def poke(self, run_id: UUID, request_id: UUID | None = None) -> None:
        """Have this run look at the database again."""
        for attempt in self._attempts.get(run_id, ()):
            attempt.waiter.poke(request_id)

    def drain(self) -> None:
        """Park the runs that are held, finish the actions that have started, and start nothing more."""
        self.host.draining = True
        for attempt in self.live_attempts():
            attempt.waiter.rouse()


def _traced_attempt(attempt: Attempt, run_agent: RunAgent) -> None:
    with spans.in_trace(attempt):
        _attempt(attempt, run_agent)


def _attempt(attempt: Attempt, run_agent: RunAgent) -> None:
    run = attempt.run
    logs.run_id.set(str(run.pk))
    logs.secrets.set(lambda: Secrets(frozenset(attempt.secrets), echoes=frozenset(attempt.credentials)))
    scopes.run_info.set(scopes.RunInfo(str(run.pk), deepcopy(run.raw_context), run.beneficiary or None))
    try:
        with scopes.Scope(attempt).entered() as scope:
            if late_secrets.shows_own_secret(run):
                attempt.store(late_secrets.learn_secrets, attempt.lease, ())
            attempt.load()
            finished = run_agent(scope)
        if not attempt.ending():
            finished.commit_history()
            attempt.store(runs.succeed, attempt.lease, finished.output, is_cut_short=finished.is_cut_short)
            return
    except Interruption as interruption:
        attempt.note_interruption(interruption)
    except (Exception, SystemExit, CancelledError, BaseExceptionGroup) as error:
        logger.error("%s", logs.masked(traceback.format_exc()))
        failure = RunFailure(f"The agent's code raised {type(error).__name__}: {error}")
        failure.__cause__ = error
        attempt.note_interruption(failure)
    # If this fails too, the lease lapses and a sweeper takes the run back.
    with suppress(Superseded, StoreFailure):
        _conclude(attempt)


def _conclude(attempt: Attempt) -> None:
    lease = attempt.lease
    ending = attempt.ending()
    if not isinstance(ending, Superseded | StoreFailure):
        attempt.store_heard()
    because = runs.SHUT_DOWN if attempt.host.draining else attempt.waiter.parked_because
    if because and attempt.has_left_a_tool and isinstance(ending, Suspend | ModelOutage):
        attempt.store(runs.note, lease, "run.parked", because=because)
    match ending:
        case Superseded():
            logger.info("The run was cancelled, or went on without this worker.")
        case StoreFailure():
            logger.error("The database failed: %s", logs.masked(f"{ending}: {ending.__cause__}"))
            attempt.store(runs.abandon, lease, f"The database failed ({ending}).")
        case CannotReplay() if attempt.host.worker:
            attempt.store(runs.decline, lease, attempt.host.worker, str(ending), attempt.run.newest_code_at)
        case RunFailure():
            if details := tracebacks.detail_of(tracebacks.OF_THE_RUN, ending.__cause__):
                attempt.store(journal.keep_details, lease, details)
            attempt.store(runs.fail, lease, str(ending))
        case ModelOutage():
            logger.warning("%s", logs.masked(str(ending)))
            attempt.store(
                runs.back_off,
                lease,
                str(ending),
                progressed=attempt.model_answered,
                retry_after=ending.retry_after,
            )
        case Paused():
            attempt.store(runs.park, lease, {}, because="")
        case Drain():
            attempt.store(runs.park, lease, {})
        case Suspend():
            attempt.store(runs.park, lease, attempt.waiter.waits)
