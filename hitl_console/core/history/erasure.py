"""Erasing what a conversation, a run or a request said, from every table. Who did what, and when, stays."""

from typing import Any
from uuid import UUID

from hitl_console import hints
from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.audit.models import Event
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, NotFound
from hitl_console.core import rules
from hitl_console.core.evidence import storage as evidence_storage
from hitl_console.core.locks import lock_conversation, lock_request, lock_turn
from hitl_console.core.models import (
    Action,
    Change,
    Comment,
    Detail,
    DetailKind,
    Rejoining,
    Request,
    Run,
    SpotCheck,
    Vote,
)
from hitl_console.core.requests import closing

ERASED = "[erased]"
_VOIDED = "The request was erased before its action started."

_RUN_BLANKS: dict[str, Any] = {
    "input": ERASED,
    **dict.fromkeys(("raw_input", "on_behalf_of"), ""),
    **dict.fromkeys(("output", "raw_output", "error", "raw_on_behalf_of", "credentials"), None),
    # They could confirm a guess at the customer.
    **dict.fromkeys(("customer_key", "thread_key", "message_id"), None),
    **{"context": {}, "raw_context": {}, "secrets": []},
}
# Digests and the fingerprint are erased too, as they could confirm a guess at the arguments.
_REQUEST_BLANKS: dict[str, Any] = {
    "summary": ERASED,
    **dict.fromkeys(("preview", "reason", "explanation", "on_behalf_of", "digest"), ""),
    **dict.fromkeys(("feedback", "raw_feedback", "closed_because", "summary_template"), ""),
    **dict.fromkeys(("original_arguments", "schema", "answer", "raw_answer", "before_edit"), None),
    **{name: {} for name in ("arguments", "raw_arguments", "context", "raw_context", "raw_texts")},
    **{"editable": [], "left_out": [], "redact": [], "transcript": []},
    **dict.fromkeys(("raw_on_behalf_of", "raw_parsed", "call_digest"), None),
    **{"fingerprint": None, "evidence_version": None, "conceals_evidence": False, "comment_count": 0},
}


@consent.guarded("erase_run")
def erase_run(*, actor: Actor, run_id: UUID) -> None:
    actor.require(Role.ADMIN, "Erasing a run")
    with transaction():
        run = lock_turn(run_id)
        if run.is_active:
            raise Conflict("run_active", "This run has not ended. Cancel it or let it finish, then erase it.")
        if Run.objects.filter(conversation_id=run.conversation_id, finished_at=None).exists():
            message = "Another run in this conversation still reads this one. Let it end, then erase."
            raise Conflict("conversation_busy", message)
        _review(actor, "run", run, unseen=run.finished_at)
        _erase(run, actor)


@consent.guarded("erase_conversation")
def erase_conversation(*, actor: Actor, conversation_id: UUID) -> int:
    """Erase all of its runs or none. Gives the number that were not erased before."""
    actor.require(Role.ADMIN, "Erasing a conversation")
    with transaction():
        lock_conversation(conversation_id)
        runs = Run.objects.filter(conversation_id=conversation_id).only(
            "status", "erased_at", "conversation_id", "created_at"
        )
        locked = list(runs.order_by("created_at").select_for_update(no_key=True))
        _require_ended(locked)
        remaining = [run for run in locked if not run.erased_at]
        _review(actor, "conversation", locked[0], unseen=[(run.pk, run.finished_at) for run in locked])
        for run in remaining:
            _erase(run, actor)
    return len(remaining)


@consent.guarded("erase_request")
def erase_request(*, actor: Actor, request_id: UUID) -> None:
    """For a request that came from an agent running elsewhere. It also voids an unused approval.

    An approval and its recovery hold the same content, so they are erased together.
    """
    actor.require(Role.ADMIN, "Erasing a request")
    with transaction():
        request = lock_request(request_id)
        if request.run_id:
            raise Conflict("part_of_run", "This request belongs to a run. Erase the run.")
        if request.is_pending:
            raise Conflict("request_pending", "This request is still waiting. Deny it, then erase it.")
        _review(actor, "request", request, unseen=request.action_status)
        approval = request.about or request
        for each in [approval, *approval.recoveries.all()]:
            each.erased_at = each.erased_at or clock.now()
            # The caller would otherwise start its action with no arguments.
            closing.cancel(each, actor, _VOIDED if each.is_unused else "Its content was erased.")
            # Their digests could confirm a guess, and nobody could see any more what they cover.
            rules.revoke(actor, each.standing_approvals.all())
            _blank([each])
            log.erase(Event.objects.filter(request_id=each.pk), actor, run_id=None, request_id=each.pk)


def _review(actor: Actor, noun: str, row: Run | Request, unseen: Any) -> None:
    """Erasing could hide what an admin did. The request for it quotes nothing, as it would outlast that."""
    subject = consent.subject_of("runs" if isinstance(row, Run) else "requests", row.pk, noun)
    before = {noun: str(row.pk), "agent": row.agent, "content": "kept"}
    summary, after = f"Erase the content of a {noun} of {row.agent}", before | {"content": "erased for good"}
    consent.review(actor, consent.Proposed(summary, subject, before, after, unseen=unseen))


def _require_ended(runs: list[Run]) -> None:
    if not runs:
        raise NotFound("conversation")
    if any(run.is_active for run in runs):
        message = "A run in this conversation has not ended. Cancel it or let it finish, then erase."
        raise Conflict("conversation_busy", message)


def _erase(run: Run, actor: Actor) -> None:
    Run.objects.filter(pk=run.pk).update(**_RUN_BLANKS, erased_at=run.erased_at or clock.now())
    run.steps.all().delete()
    _delete_details(run)
    run.images.all().delete()
    _blank(list(run.requests.all()))
    log.erase(Event.objects.filter(run_id=run.pk), actor, run_id=run.pk)
    hints.run_changed(run.pk)


def _delete_details(run: Run) -> None:
    """The prompts of later turns go too. They quote this one, whole or in a summary."""
    run.details.all().delete()
    later = Run.objects.filter(conversation_id=run.conversation_id, finished_at__gte=run.created_at)
    Detail.objects.filter(run__in=later, kind=DetailKind.PROMPT).delete()


def _erased(name: str, value: Any) -> Any:
    """For a field of a request's rules. An error or a limit's message can quote an argument."""
    return value and ERASED if name in ("error", "because") else value


def _blank(erased: list[Request]) -> None:
    for request in erased:
        Request.objects.filter(pk=request.pk).update(
            **_REQUEST_BLANKS,
            rules=[{name: _erased(name, value) for name, value in rule.items()} for rule in request.rules],
            erased_at=request.erased_at or clock.now(),
        )
        hints.request_changed(request.pk)
    actions = Action.objects.filter(request__in=erased)
    actions.update(result=None, raw_result=None)
    actions.filter(ran_with__isnull=False).update(ran_with={})
    # Our own words stay, so that whoever approved it can learn why nothing ran.
    actions.exclude(void_because=_VOIDED).update(void_because="")
    Change.objects.filter(request__in=erased).update(secret=None)
    Rejoining.objects.filter(request__in=erased).delete()
    SpotCheck.objects.filter(request__in=erased).update(fingerprint=None)
    Vote.objects.filter(request__in=erased).update(feedback="", raw_feedback=None, note="")
    Comment.objects.filter(request__in=erased).delete()
    evidence_storage.delete([request.pk for request in erased])
