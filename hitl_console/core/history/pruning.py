"""Removing the journals of old finished runs. Runs, requests, votes and the audit log all stay."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.core.models import ActionStatus, Detail, Request, Run, Step

# Small, because on SQLite a decision waits for this transaction.
_BATCH = 50


def prunable_runs(before: datetime) -> QuerySet[Run]:
    # An action goes on after its run is cancelled, and needs its marker to record its result.
    acting = Request.objects.filter(run=OuterRef("pk"), action__status=ActionStatus.RUNNING)
    lately = clock.now() - timedelta(seconds=settings.HITL_CALL_SECONDS)
    finished = Run.objects.filter(finished_at__lt=before, pruned_at=None, erased_at=None)
    return finished.exclude(Exists(acting), finished_at__gt=lately)


def prune_journals(*, actor: Actor, before: datetime) -> int:
    """Gives the number of runs. Follow-ups still work: they read input, output and task memory."""
    actor.require(Role.ADMIN, "Pruning")
    run_ids = list(prunable_runs(before).values_list("pk", flat=True))
    return sum(_prune(actor, before, run_ids[at : at + _BATCH]) for at in range(0, len(run_ids), _BATCH))


def _prune(actor: Actor, before: datetime, candidates: Sequence[UUID]) -> int:
    with transaction():
        # Looked at again under the lock: a run may have been retried since it was listed.
        free = (
            prunable_runs(before).filter(pk__in=candidates).select_for_update(no_key=True, skip_locked=True)
        )
        run_ids = list(free.values_list("pk", flat=True))
        if run_ids:
            steps, _ = Step.objects.filter(run__in=run_ids).exclude(kind="memory").delete()
            Detail.objects.filter(run__in=run_ids).delete()
            Run.objects.filter(pk__in=run_ids).update(pruned_at=clock.now())
            log.record("journal.pruned", actor, {"runs": [str(pk) for pk in run_ids], "steps": steps})
    return len(run_ids)
