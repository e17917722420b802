"""Row locks, always in one order: a conversation's runs, oldest first, then their requests.

Only an erasure or a late redaction goes on to the audit head.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import Any
from uuid import UUID

from django.conf import settings

from hitl_console.base import clock, sql
from hitl_console.base.errors import NotFound
from hitl_console.core import parts
from hitl_console.core.models import Request, Run


@dataclass(frozen=True)
class Lease:
    """A worker's claim on a run."""

    run_id: UUID
    attempt: int


class LeaseLost(Exception):
    """The run was cancelled, or now belongs to another attempt."""


def lock_run(run_id: UUID) -> Run:
    return lock_run_and_read(run_id)[0]


def lock_run_and_read(run_id: UUID, *queries: sql.Query[Any]) -> tuple[Run, list[list[Any]]]:
    """Lock the run and then make these queries, all in one round trip."""
    runs, *results = sql.read(sql.query(Run, id=run_id, lock=True), *queries)
    if not runs:
        raise NotFound("run")
    for row in chain(*results):
        if isinstance(row, Request):
            row.run = runs[0]
    return runs[0], results


def lock_conversation(conversation_id: UUID) -> None:
    """Lock its first run. Whoever starts, retries or erases a turn does so, and so does a late redaction."""
    runs = Run.objects.filter(conversation_id=conversation_id).order_by("created_at", "pk")
    runs.select_for_update(no_key=True).values_list("pk").first()


def lock_turn(run_id: UUID) -> Run:
    """Lock the run's conversation, and then the run."""
    if run := sql.first(Run, id=run_id, only="id conversation_id"):
        lock_conversation(run.conversation_id)
    return lock_run(run_id)


def lock_leased_run(lease: Lease, *, even_if_cancelled: bool = False) -> Run:
    run = lock_run(lease.run_id)
    require_lease(run, lease, even_if_cancelled=even_if_cancelled)
    return run


def require_lease(run: Run, lease: Lease, *, even_if_cancelled: bool = False) -> None:
    """Call with the run locked."""
    if run.attempt != lease.attempt or not (even_if_cancelled or has_live_worker(run)):
        raise LeaseLost
    # The worker's regular renewal skips a locked run, so a busy run could miss several in a row.
    if run.lease_expires_at and run.lease_expires_at < lease_end(0.5):
        run.lease_expires_at = lease_end()
        sql.update(run, "lease_expires_at")


def lease_end(share: float = 1) -> datetime:
    return clock.now() + timedelta(seconds=share * settings.HITL_LEASE_SECONDS)


def has_live_worker(run: Run) -> bool:
    return run.is_active and run.lease_expires_at is not None


def lock_request(request_id: UUID) -> Request:
    """The request, with its run already loaded. The run's lock guards all of that run's requests."""
    runs, found, stages = sql.read(
        sql.query(Run, id=sql.ValuesOf(Request, "run_id", {"id": request_id}), lock=True),
        sql.query(Request, id=request_id),
        parts.stages_of(request_id),
    )
    if not found:
        raise NotFound("request")
    if not runs:
        # With no run, a recovery is guarded by the request that it is about.
        ids = filter(None, (found[0].about_id, request_id))
        locks = [sql.query(Request, id=each, lock=True) for each in ids]
        *_, found, stages = sql.read(*locks, parts.stages_of(request_id))
    found[0].run = runs[0] if runs else None
    return parts.attach(found, stages=stages)[0]


def request_in(run: Run, request_id: UUID) -> Request:
    """A fresh copy of one of a locked run's requests."""
    [request] = requests_of(run, id=request_id)
    return request


def requests_of(run: Run, **where: Any) -> list[Request]:
    found, actions = sql.read(
        sql.query(Request, run_id=run.pk, **where),
        parts.actions_of(where.get("id") or sql.ValuesOf(Request, "id", {"run_id": run.pk, **where})),
    )
    for request in found:
        request.run = run
    return parts.attach(sorted(found, key=lambda request: request.created_at), actions=actions)
