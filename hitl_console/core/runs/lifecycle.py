"""The life of a run: started, claimed by a worker, parked and woken, then ended, and perhaps retried."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.conf import settings

from hitl_console import hints
from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock, limits, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, NotFound, invalid_field
from hitl_console.base.values import check_json, clean_name, clean_text
from hitl_console.core import access, masking, overlaps, parts, pausing, restores, run_secrets, waking
from hitl_console.core.locks import (
    Lease,
    lease_end,
    lock_conversation,
    lock_leased_run,
    lock_run,
    lock_run_and_read,
    lock_turn,
    require_lease,
)
from hitl_console.core.models import (
    Action,
    ActionStatus,
    Kind,
    Pause,
    Request,
    RequestStatus,
    Run,
    RunStatus,
)
from hitl_console.core.requests import closing
from hitl_console.core.runs import catalogue, customers, holding, journal, markers
from hitl_console.core.states.runs import RUN
from hitl_console.core.tracing import rows as tracing

MAX_RECOVERIES = 5
SHUT_DOWN = "Its worker was shut down."
_LONGEST_BACK_OFF_SECONDS = 300
# Processes follow the database's clock only to within a round trip.
_CLOCK_ERROR = timedelta(milliseconds=100)
# How long a run waits for newer code to come back, when only workers with older code are alive.
_DEPLOY_TIME = timedelta(minutes=10)
_SET_WHEN_ENDED = (
    *("finished_at", "lease_expires_at", "output", "raw_output", "error", "setback"),
    *("attempt", "recoveries", "outages", "declined_by", "declined_until", "output_cut_short", "is_behind"),
)


@dataclass(frozen=True)
class Claimant:
    """A worker process, and when its version of the agents was first seen."""

    name: str
    code_since: datetime


def start_run(
    *,
    actor: Actor,
    agent: str = "",
    input: str = "",
    context: dict[str, Any] | None = None,
    on_behalf_of: str = "",
    conversation_id: UUID | None = None,
    while_waiting: bool = False,
    trace_headers: Mapping[str, str] | None = None,
    thread_key: str | None = None,
    message_id: str | None = None,
) -> Run:
    """A follow-up keeps the conversation's `on_behalf_of`, and its `context` unless given a new one.

    With `while_waiting`, earlier turns need not have ended: see `overlaps`. The last two are for `threads`.
    """
    actor.require(Role.REQUESTER, "Starting a run")
    assert actor.user_id is not None
    check_json(context or {}, "context")
    run = Run(
        raw_input=clean_text(input, "input"),
        raw_context=context or {},
        on_behalf_of=clean_name(on_behalf_of, "on_behalf_of"),
        agent=catalogue.known_agent(actor.acting_as(agent)),
        owner_id=actor.user_id,
        is_new=True,
        thread_key=thread_key,
        message_id=message_id,
    )
    with transaction():
        pausing.require_unpaused(run.agent)
        if conversation_id:
            lock_conversation(conversation_id)
            _continue_conversation(
                actor, run, conversation_id, keep_context=context is None, while_waiting=while_waiting
            )
        if run.on_behalf_of:
            run.customer_key = customers.keys_of(run.owner_id, run.on_behalf_of)[0]
        secrets = run_secrets.of(run)
        run.input, run.context = masking.scrub([run.raw_input, run.raw_context], secrets, named_levels=0)
        masking.mask_beneficiary(run, secrets)
        tracing.begin_run(run, trace_headers)
        run.save(force_insert=True)
        _record(
            "run.started",
            actor,
            run,
            {"input": run.input, "context": run.context, "on_behalf_of": run.on_behalf_of},
        )
        hints.run_queued(run.pk, run.agent)
    return run


def cancel_run(*, actor: Actor, run_id: UUID) -> Run:
    with transaction():
        _require_control(actor, run_id)
        run = lock_run(run_id)
        if not run.is_active:
            raise Conflict("run_ended", f"This run has already ended: it {_ended_how(run)}.")
        _end(run, RunStatus.CANCELLED, actor)
        hints.run_poked(run.pk)
    return run


def retry_run(*, actor: Actor, run_id: UUID) -> Run:
    """Go on from the journal. What finished is not repeated; what was cancelled is asked again."""
    with transaction():
        _require_control(actor, run_id)
        run = lock_turn(run_id)
        if run.status not in (RunStatus.FAILED, RunStatus.CANCELLED):
            raise Conflict(
                "not_retryable", f"Only a failed or cancelled run can be retried; this one is {run.status}."
            )
        if run.pruned_at or run.erased_at:
            raise Conflict("journal_removed", "This run's journal was removed. Start a new run.")
        pausing.require_unpaused(run.agent)
        if active := sql.first(Run, conversation_id=run.conversation_id, finished_at=None, only="id"):
            raise _busy(active)
        RUN.enter(run, RunStatus.QUEUED)
        run.attempt, run.recoveries, run.outages = run.attempt + 1, 0, 0
        run.finished_at, run.error, run.due_at = None, None, clock.now()
        tracing.begin_retry(run)
        run.save()
        journal.forget_retriable_failures(run)
        hints.run_queued(run.pk, run.agent)
        _record("run.retried", actor, run)
    return run


def claimable(agents: Collection[str], worker: Claimant | None = None, **options: Any) -> sql.Query[Run]:
    """The queued runs that this worker could take now, in the order in which it should."""
    if worker:
        options["declined_by__lacks"] = f"[{worker.name}]"
    paused = sql.ValuesOf(Pause, "name", {})
    return sql.query(
        Run,
        status=RunStatus.QUEUED,
        is_behind=False,
        agent=list(agents),
        agent__lower__not=paused,
        due_at__lte=clock.now() + _CLOCK_ERROR,
        order_by="is_new due_at",
        **options,
    )


def claim(run_id: UUID | None, *, agents: Collection[str], worker: Claimant | None = None) -> Run | None:
    """Take this queued run, or else the next one. None if there is none, so a stray wake-up is harmless."""
    which: dict[str, Any] = {"id": run_id} if run_id else {"skip_locked": True}
    with transaction():
        found, is_copy = sql.read(claimable(agents, worker, limit=1, lock=True, **which), restores.moved())
        if is_copy or not found:
            return None
        [run] = found
        run.attempt, run.lease_expires_at = run.attempt + 1, lease_end()
        run.setback, run.is_new, run.declined_until = "", False, None
        RUN.move(run, RunStatus.RUNNING, "attempt", "lease_expires_at", "setback", "is_new", "declined_until")
        # A command starts a run with no trace.
        if tracing.begin_run(run):
            sql.update(run, "trace")
        if worker and (run.newest_code_at is None or run.newest_code_at < worker.code_since):
            # The returned row keeps the earlier value, for `decline`.
            sql.update(Run(pk=run.pk, newest_code_at=worker.code_since), "newest_code_at")
        hints.run_changed(run.pk)
    return run


def renew(leases: Collection[Lease]) -> set[Lease]:
    """Gives those that it renewed. One locked run holds up no other; the next renewal gets it."""
    attempts = {lease.run_id: lease.attempt for lease in leases}
    return {Lease(run_id, attempts[run_id]) for run_id in sql.renew_leases(attempts, lease_end())}


def renew_one(lease: Lease, *, even_if_cancelled: bool) -> None:
    """Waits for the run's lock, and raises if the run has gone to another attempt."""
    with transaction():
        run = lock_leased_run(lease, even_if_cancelled=even_if_cancelled)
        if run.lease_expires_at:
            run.lease_expires_at = lease_end()
            sql.update(run, "lease_expires_at")


def note(lease: Lease, kind: str, **data: str) -> None:
    """For the run's timeline."""
    with transaction():
        run = lock_leased_run(lease)
        _record(kind, SYSTEM, run, masking.scrub_output(data, run_secrets.of(run)))


def park(lease: Lease, waits: holding.Waits, because: str = SHUT_DOWN) -> None:
    """Release the lease of a waiting run.

    If a decision has come in meanwhile, queue the run, as nothing else will.
    """
    with transaction():
        run, changed = holding.lock_and_compare(lease, waits)
        run.recoveries, run.outages, run.declined_by = 0, 0, ""
        if waits and not changed:
            run.lease_expires_at = None
            RUN.move(run, RunStatus.WAITING, "lease_expires_at", "recoveries", "outages", "declined_by")
            overlaps.let_next_begin(run)
            hints.run_changed(run.pk)
        else:
            run.setback = "" if waits else because
            waking.enqueue(run, also_save=("recoveries", "outages", "declined_by", "setback"))


def back_off(lease: Lease, error: str, *, progressed: bool, retry_after: timedelta | None = None) -> None:
    """The model is down: come back later, or fail when it has been down too often in a row."""
    with transaction():
        run = lock_leased_run(lease)
        run.outages = 1 if progressed else run.outages + 1
        if run.outages > settings.HITL_MODEL_RETRIES:
            _end(run, RunStatus.FAILED, SYSTEM, error=gave_up(error, run.outages))
            return
        tries = f"That was try {run.outages} of {settings.HITL_MODEL_RETRIES + 1}."
        run.setback = f"{masking.scrub_output(error, run_secrets.of(run))} {tries}"
        waking.enqueue(run, delay=delay_after(run.outages, retry_after), also_save=("outages", "setback"))


def delay_after(outages: int, retry_after: timedelta | None) -> timedelta:
    return max(timedelta(seconds=min(2**outages, _LONGEST_BACK_OFF_SECONDS)), retry_after or timedelta())


def gave_up(error: str, tries: int) -> str:
    return f"{error} Gave up after {tries} tries; retry the run later."


def succeed(lease: Lease, output: str, *, is_cut_short: bool = False) -> None:
    with transaction():
        run, unfinished = lock_run_and_read(lease.run_id, *_unfinished_requests(lease.run_id))
        require_lease(run, lease)
        run.raw_output, run.output = output, masking.scrub_output(output, run_secrets.of(run))
        run.output_cut_short = is_cut_short
        _end(run, RunStatus.SUCCEEDED, SYSTEM, unfinished=unfinished)


def fail(lease: Lease, error: str) -> None:
    with transaction():
        _end(lock_leased_run(lease), RunStatus.FAILED, SYSTEM, error=error)


def decline(lease: Lease, worker: Claimant, error: str, newest_before: datetime | None) -> None:
    """This worker cannot replay the run. Leave it, with its approvals, to one that may have other code."""
    with transaction():
        run = lock_leased_run(lease)
        is_older = newest_before is not None and newest_before > worker.code_since
        run.declined_by, run.newest_code_at = f"{run.declined_by}[{worker.name}]", newest_before
        run.declined_until = clock.now() + _DEPLOY_TIME if is_older else lease_end()
        run.setback = masking.scrub_output(error, run_secrets.of(run))
        waking.enqueue(run, also_save=("declined_by", "declined_until", "newest_code_at", "setback"))


def fail_declined() -> None:
    """End the runs that no worker can replay. Safe to run from many processes at once."""
    for run in filter(_is_hopeless, sql.select(Run, declined_until__lte=clock.now())):
        with transaction():
            if _is_hopeless(run := lock_run(run.pk)):
                _end(run, RunStatus.FAILED, SYSTEM, error=run.setback)


def _is_hopeless(run: Run) -> bool:
    """With no live worker at all, the next one to start may still replay it."""
    if run.declined_until is None or run.declined_until > clock.now():
        return False
    workers = [worker.name for worker in catalogue.live_workers() if run.agent in worker.agents]
    return bool(workers) and all(f"[{name}]" in run.declined_by for name in workers)


def abandon(lease: Lease, because: str) -> None:
    """Treat an attempt as crashed without waiting for its lease to lapse."""
    with transaction():
        _recover(lock_leased_run(lease), because)


def reclaim_lapsed(may_reclaim: Callable[[Run], bool] = lambda _: True) -> int:
    """Take back the runs of workers that stopped renewing. Safe to run from many processes at once."""
    lapsed = sql.select(Run, lease_expires_at__lte=clock.now(), only="id attempt")
    # Choose before locking: a lock on a run that is then left would make its worker skip a renewal.
    for seen in filter(may_reclaim, lapsed):
        unchanged = {"id": seen.pk, "attempt": seen.attempt, "lease_expires_at__lte": clock.now()}
        with transaction():
            # A stalled worker may have the lock. The next sweep gets that run.
            if run := sql.first(Run, lock=True, skip_locked=True, **unchanged):
                _recover(run, "Its worker stopped answering.")
    return len(lapsed)


def _recover(run: Run, because: str) -> None:
    # With a new attempt number, the old worker's writes are refused if it wakes up.
    run.attempt, run.recoveries = run.attempt + 1, run.recoveries + 1
    if run.recoveries > MAX_RECOVERIES:
        error = (
            f"{because} That is the {run.recoveries}th time in a row; look in the worker's log, then retry."
        )
        _end(run, RunStatus.FAILED, SYSTEM, error=error)
    else:
        run.setback = because
        waking.enqueue(run, also_save=("attempt", "recoveries", "setback"))
        _record("run.reclaimed", SYSTEM, run, {"because": because})


def _end(
    run: Run,
    status: str,
    author: Actor,
    *,
    error: str | None = None,
    unfinished: list[list[Request]] | None = None,
) -> None:
    run.finished_at, run.lease_expires_at = clock.now(), None
    run.error, run.setback = masking.scrub_output(error, run_secrets.of(run)), ""
    run.declined_by, run.declined_until, run.is_behind = "", None, False
    RUN.move(run, status, *_SET_WHEN_ENDED)
    overlaps.let_next_begin(run)
    left = sorted(chain(*unfinished or sql.read(*_unfinished_requests(run.pk))), key=attrgetter("created_at"))
    doubt = " Nobody had said what became of the action, so it may have taken effect."
    for request in parts.load(left):
        request.run = run
        is_in_doubt = request.kind == Kind.RECOVERY and request.is_pending
        closing.cancel(request, author, f"The run {_ended_how(run)}.{doubt * is_in_doubt}")
    markers.note_cut_off(run, [each for each in left if each.action_status == ActionStatus.RUNNING])
    tracing.end_run(run)
    cut = {"output_cut_short": True} if run.output_cut_short else {}
    _record(f"run.{status}", author, run, {"output": run.output, "error": run.error, **cut}, outcome=status)


def _unfinished_requests(run_id: UUID) -> list[sql.Query[Request]]:
    theirs = sql.ValuesOf(Request, "id", {"run_id": run_id})
    unfinished = {"request_id": theirs, "status": [ActionStatus.NOT_STARTED, ActionStatus.RUNNING]}
    return [
        sql.query(Request, run_id=run_id, status=RequestStatus.PENDING),
        sql.query(Request, id=sql.ValuesOf(Action, "request_id", unfinished)),
    ]


def _ended_how(run: Run) -> str:
    return "was cancelled" if run.status == RunStatus.CANCELLED else run.status


def _require_control(actor: Actor, run_id: UUID) -> None:
    if not access.may_control(actor, access.get_run(actor, run_id)):
        raise Forbidden("not_your_run", "Only whoever started a run, or an admin, can cancel or retry it.")


def _continue_conversation(
    actor: Actor, run: Run, conversation_id: UUID, *, keep_context: bool, while_waiting: bool
) -> None:
    turns = Run.objects.filter(conversation_id=conversation_id, owner=run.owner_id).order_by("created_at")
    # Locked first, so that none of them can end, or begin to wait, without seeing the new turn.
    unfinished = list(turns.filter(finished_at=None).select_for_update(no_key=True))
    earlier = list(turns)
    if not earlier:
        raise NotFound("conversation")
    last = earlier[-1]
    if last.agent != run.agent:
        if refusal := access.refusal_as_agent(actor, last.pk):
            raise refusal
        raise invalid_field("agent", f"This conversation is with the agent {last.agent!r}.", "agent_mismatch")
    if unfinished and not (while_waiting and len(unfinished) < limits.UNFINISHED_TURNS):
        raise _busy(unfinished[0])
    # Its customer reads all that a thread's conversation says.
    if in_thread := next((turn for turn in reversed(earlier) if turn.thread_key), None):
        if run.on_behalf_of not in ("", in_thread.beneficiary):
            message = "This conversation is a chat with another customer."
            raise invalid_field("on_behalf_of", message, "customer_mismatch")
        run.on_behalf_of, run.thread_key = in_thread.beneficiary, run.thread_key or in_thread.thread_key
    run.conversation_id, run.on_behalf_of = conversation_id, run.on_behalf_of or last.beneficiary
    # After the end of every earlier turn, since that is what makes it remember them.
    latest = max(turn.finished_at or turn.created_at for turn in earlier)
    run.history, run.created_at = None, max(clock.now(), latest + timedelta.resolution)
    run_secrets.begin(run, earlier)
    if keep_context:
        run.raw_context = last.raw_context
    if unfinished:
        overlaps.follow(run, unfinished, actor)


def _busy(active: Run) -> Conflict:
    message = f"Run {active.pk} still occupies this conversation. Wait for it, or cancel it."
    return Conflict("conversation_busy", message, run_id=str(active.pk))


def _record(
    kind: str, author: Actor, run: Run, data: dict[str, Any] | None = None, outcome: str = ""
) -> None:
    log.record(kind, author, data, run_id=run.pk, agent=run.agent, outcome=outcome)
    hints.run_changed(run.pk)
