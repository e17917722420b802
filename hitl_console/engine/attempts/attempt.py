"""One worker's pass over a run: its view of the journal, and its only way to the database."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError

from hitl_console.base import clock
from hitl_console.base.backends.isolation import CommitInDoubt
from hitl_console.base.db import release_connection
from hitl_console.base.errors import Problem
from hitl_console.core import overlaps, run_secrets, runs
from hitl_console.core.locks import Lease, LeaseLost, request_in
from hitl_console.core.models import Request, RequestStatus, Run, Step, StepState
from hitl_console.core.pausing import AgentPaused
from hitl_console.core.runs import holding, journal, late_secrets, prompts
from hitl_console.core.tracing.spans import Span
from hitl_console.engine.attempts.connections import Connections
from hitl_console.engine.attempts.heard import Heard
from hitl_console.engine.attempts.host import Host
from hitl_console.engine.attempts.transactions import OpenTransactions
from hitl_console.engine.attempts.waiter import Waiter
from hitl_console.engine.exceptions import (
    PRECEDENCE,
    CannotReplay,
    Interruption,
    Paused,
    RunFailure,
    StoreFailure,
    Superseded,
    Suspend,
)

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

DENIALS_BEFORE_REFUSING = 3
_RETRY_SECONDS = 0.5
_COUNTED_STEPS = ("model", "tool", "task", "step")


class Attempt:
    def __init__(self, run: Run, host: Host, leased_at: float = -math.inf) -> None:
        self.run, self.host = run, host
        self.results, self.codec = host.results, host.results.codec
        self.lease = Lease(run.pk, run.attempt)
        # By `clock.elapsed`, when the lease was last asked for and granted. The reply may come much later.
        self.leased_at = leased_at
        self.waiter = Waiter(self)
        self.secrets = set(run.secrets)
        # Those in its calls' arguments, which a tool may log with no name before them.
        self.credentials = set(run.credentials or ())
        # The run's span, if this attempt is traced. Only then are the credentials in its results noted here.
        self.span: Span | None = None
        self.credentials_in_results: set[str] = set()
        self.steps: dict[str, Step] = {}
        self.step_count = 0
        self.rounds: defaultdict[str, list[Request]] = defaultdict(list)
        self.history: journal.History = {}
        self.overtaken: set[UUID] = set()
        self.unfinished_turns: list[overlaps.Unfinished] = []
        # What the conversation's earlier runs left in their memories.
        self.remembered: list[Step] = []
        # For each position, the last prompt that was stored there.
        self.prompts: dict[str, prompts.Base] = {}
        # What the factory built.
        self.structure: Any = None
        # For each position, the keys of its children under which earlier attempts stored a step or a request,
        # with their names.
        self.recorded: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.heard = Heard(self.codec)
        self.interruptions: list[Interruption] = []
        self.cancelled = False
        self.model_answered = False
        self.progressed_at = time.monotonic()
        # Set by the worker when a call hangs and the run was handed to another attempt.
        self.abandoned = False
        self.transactions = OpenTransactions()
        self.threads = host.threads()
        self.connections = Connections(self.threads.call_database)
        # For each scope in which a developer's function is running, its name.
        self.bodies: dict[Any, str] = {}
        self.has_left_a_tool = False

    def load(self) -> None:
        if self.run.overlaps:
            self.run.began_at, self.run.beside = self.store(overlaps.begin, self.lease)
            self.unfinished_turns = self.store(overlaps.unfinished_before, self.run)
        stored = self.store(journal.load, self.run)
        self.history, self.remembered, self.overtaken = stored.history, stored.remembered, stored.overtaken
        for step in stored.steps:
            self.steps[step.key] = step
            self.heard.load(step)
            self.step_count += step.kind in _COUNTED_STEPS and step.state == StepState.DONE
            self._note_recorded(step.key, step.name)
        for request in stored.requests:
            self.rounds[request.key].append(request)
            if not request.is_void:
                self._note_recorded(request.key, request.call_name)

    def store(self, service: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function of `core` on the database thread, riding out an outage of the database.

        Its errors become interruptions, so that Griptape cannot take one for a tool's output.
        """
        return self._persistently(partial(service, *args, **kwargs), is_result=False)

    def store_result(self, service: Callable[[Lease, Step], bool], step: Step) -> None:
        """Store a result that cannot be produced again. Storing it twice is harmless."""
        if step.kind in ("step", "tool", "task"):
            self.transactions.note_done(step.name)
        if self.span:
            self.credentials_in_results |= run_secrets.echoes_in_result(step.shown.get("text"))
        write = partial(service, self.lease, step)
        if note := self.heard.take_note():
            write = partial(journal.record_along, self.lease, note, write)
        self.cancelled |= not self._persistently(write, is_result=True)
        self.step_count += step.kind in _COUNTED_STEPS
        self.progressed_at = time.monotonic()

    def record(self, step: Step, value: Any) -> None:
        """Store a finished step that has no marker, with this value."""
        step.value = self.codec.encode(value)
        self.store_result(journal.record, step)

    def store_heard(self) -> None:
        if note := self.heard.take_note():
            self.store_result(journal.record, note)

    def _persistently(self, call: "partial[T]", *, is_result: bool) -> T:
        # The test kit waits for the database only to store a result.
        patience = 2 * settings.HITL_LEASE_SECONDS if is_result or self.host.worker else 0
        give_up = None
        while True:
            try:
                return self.threads.call_database(partial(_released, call))
            except LeaseLost:
                raise Superseded from None
            except AgentPaused:
                if self.waiter.sit_out():
                    continue
                raise Paused from None
            except Problem as problem:
                raise RunFailure(problem.message) from None
            except Exception as error:
                may_repeat = is_result or not (isinstance(error, CommitInDoubt) or self.host.draining)
                now = time.monotonic()
                # The time runs only while the database answers others, and so only for a fault of this call.
                if give_up is None or self.host.is_cut_off():
                    give_up, self.progressed_at = now + patience, now
                may_pass = isinstance(error, OperationalError | InterfaceError)
                if not (may_pass and may_repeat and now < give_up):
                    raise StoreFailure(f"{type(error).__name__} in {call.func.__name__}") from error
            time.sleep(_RETRY_SECONDS)

    def check_lease(self, *, in_action: bool) -> None:
        """Call just before a model or a tool. Stops if the run is no longer ours, or its agent is paused."""
        agent = "" if in_action else self.run.agent
        self.store(journal.check_lease, self.lease, even_if_cancelled=in_action, unless_paused=agent)

    def require_fresh_lease(self, *, in_action: bool) -> None:
        """Call last before the developer's code, with no use of the database in between.

        Whatever the database last said may be old by now, and another worker may have done the work since.
        """
        # The other half allows for the error in each process's reading of the database's clock.
        while clock.elapsed() - self.leased_at > settings.HITL_LEASE_SECONDS / 2 and not self.abandoned:
            asked_at = clock.elapsed()
            renewal = partial(runs.renew_one, self.lease, even_if_cancelled=in_action)
            # Like a result, it is harmless to repeat, and giving up would ask a person about a crash.
            self._persistently(renewal, is_result=True)
            self.leased_at = asked_at
        if self.abandoned:
            raise Superseded

    def replay(self, expected: Step) -> Step | None:
        """The finished step at this position, provided that it is the same step."""
        stored = self.steps.get(expected.key)
        if stored and (stored.kind, stored.digest) != (expected.kind, expected.digest):
            raise cannot_replay(
                stored.key, stored.name, f"the agent now does something else there ({expected.name})"
            )
        return stored if stored and stored.state == StepState.DONE else None

    def value_of(self, step: Step, *, exactly: bool = False) -> Any:
        try:
            return self.codec.decode(step.value, exactly=exactly)
        except (TypeError, ValueError, KeyError) as error:
            raise cannot_replay(step.key, step.name, f"its stored result cannot be read: {error}") from None

    def learn_secrets(self, secrets: Collection[str]) -> None:
        if unknown := set(secrets) - self.secrets:
            try:
                self.store(late_secrets.learn_secrets, self.lease, unknown)
            finally:
                # Even an attempt that has lost its run may still log, and send spans.
                self.secrets |= unknown

    def learn_credentials(self, arguments: Any) -> None:
        if unknown := run_secrets.echoes_in(arguments) - self.credentials:
            self.store(run_secrets.learn, self.lease, unknown)
            self.credentials |= unknown

    def latest(self, key: str) -> Request | None:
        return next(reversed(self.rounds.get(key, [])), None)

    def remember(self, request: Request) -> Request:
        self.rounds[request.key][request.round :] = [request]
        return request

    def reread(self, request: Request) -> Request:
        return self.remember(self.store(request_in, self.run, request.pk))

    def look_at(self, request: Request) -> Request:
        """As `reread`, but stops if the run is no longer ours."""
        return self.remember(self.store(holding.look_at, self.lease, self.run, request.pk))

    def known_requests(self) -> list[Request]:
        return [request for rounds in self.rounds.copy().values() for request in rounds]

    def was_denied_enough(self, digest: str) -> bool:
        refused = (RequestStatus.DENIED, RequestStatus.EXPIRED)
        denials = sum(
            request.digest == digest and request.status in refused for request in self.known_requests()
        )
        return denials >= DENIALS_BEFORE_REFUSING

    def note_interruption(self, interruption: Interruption) -> None:
        if interruption not in self.interruptions:
            self.interruptions.append(interruption)
            self.waiter.rouse()

    @property
    def is_in_tool(self) -> bool:
        """Whether a park would make any of the developer's code run again."""
        return any(not scope.only_asks for scope in self.bodies.copy())

    @property
    def is_doomed(self) -> bool:
        return any(not isinstance(interruption, Suspend) for interruption in self.interruptions)

    def ending(self) -> Interruption | None:
        ranked = (each for kind in PRECEDENCE for each in self.interruptions if isinstance(each, kind))
        return next(ranked, None)

    def _note_recorded(self, key: str, name: str) -> None:
        while key:
            parent = key.rpartition("/")[0]
            self.recorded[parent].setdefault(key, name)
            key = parent


def _released(call: Callable[[], T]) -> T:
    try:
        return call()
    finally:
        release_connection()


def cannot_replay(key: str, name: str, why: str) -> RunFailure:
    return CannotReplay(
        f"This run can no longer replay step {key} ({name}): {why}. The agent probably changed while the run "
        "waited. Start a new run, or restore the agent and retry this one."
    )
