"""Erasing the content of everything that ended before a date."""

from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from hitl_console.accounts.actors import Actor
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict
from hitl_console.core.history import erasure
from hitl_console.core.locks import lock_request, lock_turn
from hitl_console.core.models import ActionStatus, Request, Run


def old_runs(before: datetime) -> QuerySet[Run]:
    """Not while another run of the conversation, which reads them, is under way."""
    active = Run.objects.filter(conversation_id=OuterRef("conversation_id"), finished_at=None)
    return Run.objects.filter(~Exists(active), finished_at__lt=before, erased_at=None)


def old_requests(before: datetime) -> QuerySet[Request]:
    """Of agents that run elsewhere. An approval and its recovery go together, once both are old."""
    recent = Request.objects.filter(Q(decided_at=None) | Q(decided_at__gte=before), about=OuterRef("pk"))
    ended = Request.objects.filter(
        ~Exists(recent), run=None, about=None, decided_at__lt=before, erased_at=None
    )
    return ended.exclude(action__status=ActionStatus.RUNNING)


def erase_runs(*, actor: Actor, before: datetime) -> int:
    return sum(_erase_run(actor, before, pk) for pk in list(old_runs(before).values_list("pk", flat=True)))


def erase_requests(*, actor: Actor, before: datetime) -> int:
    ids = list(old_requests(before).values_list("pk", flat=True))
    return sum(_erase_request(actor, before, pk) for pk in ids)


def _erase_run(actor: Actor, before: datetime, run_id: UUID) -> bool:
    try:
        with transaction():
            lock_turn(run_id)
            # It may have been retried since it was listed.
            if is_old := old_runs(before).filter(pk=run_id).exists():
                erasure.erase_run(actor=actor, run_id=run_id)
    except Conflict:
        # A follow-up has just started.
        return False
    return is_old


def _erase_request(actor: Actor, before: datetime, request_id: UUID) -> bool:
    with transaction():
        lock_request(request_id)
        # Its action may have started since it was listed.
        if is_old := old_requests(before).filter(pk=request_id).exists():
            erasure.erase_request(actor=actor, request_id=request_id)
    return is_old
