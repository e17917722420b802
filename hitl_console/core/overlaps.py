"""Turns of one conversation that are unfinished at the same time.

A turn that comes while an earlier one is at work stays behind it, until that one waits for a person or ends.
From then on both may be at work, and each knows only the turns that had ended when it began.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F

from hitl_console import hints
from hitl_console.accounts.actors import Actor
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.core import parts, run_secrets
from hitl_console.core.events import record
from hitl_console.core.locks import Lease, lock_conversation, lock_leased_run
from hitl_console.core.models import Request, RequestStatus, Run, RunStatus, Step


@dataclass(frozen=True)
class Unfinished:
    """An earlier turn, as it stood when a later one began. Only masked fields are loaded."""

    run_id: UUID
    input: str
    # Each as it was first asked, with whether it still waited.
    requests: list[tuple[Request, bool]]


def follow(run: Run, unfinished: list[Run], author: Actor) -> None:
    """Put a new turn after these locked ones, and tell whoever is about to decide for them."""
    run.overlaps, run.is_behind = True, any(map(_is_at_work, unfinished))
    ids = [turn.pk for turn in unfinished]
    Run.objects.filter(pk__in=ids).update(is_followed=True)
    for request in sql.select(Request, run_id=ids, status=RequestStatus.PENDING, for_requester=False):
        record("request.followed", author, request, {"summary": request.summary})


def let_next_begin(run: Run) -> None:
    """Call once this locked run has begun to wait, or has ended."""
    if not run.is_followed:
        return
    unfinished: dict[str, Any] = {"conversation_id": run.conversation_id, "finished_at": None}
    # The lock comes first. Of two turns that stop together, the second then sees that both have.
    behind, turns = sql.read(
        sql.query(
            Run, **unfinished, is_behind=True, created_at__gt=run.created_at, order_by="created_at", lock=True
        ),
        sql.query(Run, **unfinished, only="id status created_at"),
    )
    if behind and not any(_is_at_work(turn) for turn in turns if turn.created_at < behind[0].created_at):
        first = behind[0]
        first.is_behind, first.due_at = False, clock.now()
        sql.update(first, "is_behind", "due_at")
        hints.run_queued(first.pk, first.agent)
        hints.run_changed(first.pk)


def begin(lease: Lease) -> tuple[datetime, dict[str, dict[str, bool]]]:
    """Settle what the turn knows of the earlier ones, for all attempts. Gives `began_at` and `beside`."""
    with transaction():
        run = lock_leased_run(lease)
        if run.began_at is None:
            turns = Run.objects.filter(conversation_id=run.conversation_id, created_at__lt=run.created_at)
            earlier = list(turns.order_by("created_at").only("finished_at", "credentials"))
            ends = [turn.finished_at + timedelta.resolution for turn in earlier if turn.finished_at]
            run.began_at = max([clock.now(), *ends])
            run.beside = {str(turn.pk): {} for turn in earlier if not turn.finished_at}
            asked = Request.objects.filter(run__in=list(run.beside)).order_by("round")
            for request in parts.load(asked):
                run.beside[str(request.run_id)][request.key] = request.is_pending or request.is_unused
            sql.update(run, "began_at", "beside")
            run_secrets.add(run, {each for turn in earlier for each in turn.credentials or ()})
        return run.began_at, run.beside


def unfinished_before(run: Run) -> list[Unfinished]:
    turns = Run.objects.filter(pk__in=list(run.beside), erased_at=None).order_by("created_at")
    shown = ("run", "key", "kind", "source", "for_requester", "tool", "activity", "summary")
    first_rounds = Request.objects.filter(run__in=turns, round=0).order_by("created_at", "key")
    requests = list(first_rounds.only(*shown, "arguments", "original_arguments"))
    return [
        Unfinished(
            pk,
            said,
            [(each, waited[each.key]) for each in requests if each.run_id == pk and each.key in waited],
        )
        for pk, said in turns.values_list("pk", "input")
        for waited in [run.beside[str(pk)]]
    ]


def turns_beside(run: Run) -> list[UUID]:
    """The turns that were or are under way at the same time as this one, so that neither knows the other."""
    begun = Run.objects.filter(conversation_id=run.conversation_id, beside__isnull=False)
    later = begun.filter(created_at__gt=run.created_at).values_list("pk", "beside")
    return [*map(UUID, run.beside or ()), *(pk for pk, beside in later if str(run.pk) in (beside or ()))]


def steps_beside(run: Run, key: str) -> list[Step]:
    return list(Step.objects.filter(run__in=turns_beside(run), key=key))


def take_store(lease: Lease, conversation_id: UUID) -> bool | None:
    """Become the one turn that writes to the conversation's store, until this attempt ends.

    None while another is. Otherwise, whether a later turn was answered first.
    """
    with transaction():
        lock_conversation(conversation_id)
        run = lock_leased_run(lease)
        others = Run.objects.filter(conversation_id=conversation_id).exclude(pk=run.pk)
        if run.has_overlap and others.filter(storing_attempt=F("attempt"), status=RunStatus.RUNNING).exists():
            return None
        run.storing_attempt = run.attempt
        sql.update(run, "storing_attempt")
        answered_first = others.filter(created_at__gt=run.created_at, status=RunStatus.SUCCEEDED)
        return run.is_followed and answered_first.exists()


def _is_at_work(run: Run) -> bool:
    return run.status != RunStatus.WAITING
