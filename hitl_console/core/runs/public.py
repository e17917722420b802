"""All that a run's stream may tell, which goes to a customer's browser. It is read from masked fields."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from hitl_console.base import clock, sql
from hitl_console.base.secrecy import Secrets
from hitl_console.core import run_secrets
from hitl_console.core.models import Proposal, ProposalStatus, Request, RequestStatus, Run, RunStatus, Step

# In a step's `shown`: what the model said to the requester before it called a tool.
REMARK = "remark"
_REASONING = re.compile(r"\s*<think>.*?(?:</think>\s*|\Z)|\s*Thought:.*?(?:Answer:\s?|\Z)", re.DOTALL)
_REASONING_STARTS = ("<think>", "Thought:")


@dataclass(frozen=True)
class Question:
    id: UUID
    text: str
    schema: dict[str, Any] | None
    expires_at: datetime | None
    # Why the form refused the requester's last answer, by field.
    errors: dict[str, str]


@dataclass(frozen=True)
class State:
    remarks: tuple[str, ...] = ()
    # None unless the run has succeeded.
    reply: str | None = None
    is_cut_short: bool = False
    has_ended: bool = False
    # Those to the requester, once the run has nothing else to do.
    questions: tuple[Question, ...] = ()
    # None if it has never waited for staff.
    waits_for_staff: bool | None = None
    # Each new request may change who can read the run.
    request_count: int = 0
    attempt: int = field(default=0, compare=False)


def read(run_ids: Collection[UUID]) -> dict[UUID, State]:
    """In a fixed number of queries. A run that was deleted has ended."""
    # First, so that a run which has ended is read with all of its remarks.
    runs = list(Run.objects.filter(pk__in=run_ids).only("status", "output", "output_cut_short", "attempt"))
    remarks, questions = defaultdict(list), defaultdict(list)
    for run_id, shown in _with_remarks(run_ids).order_by("pk").values_list("run", "shown"):
        remarks[run_id].append(shown[REMARK])
    requests = Request.objects.filter(run__in=run_ids)
    pending, for_staff = Q(status=RequestStatus.PENDING), Q(for_requester=False, automatic=False)
    for each in _open_questions(requests.filter(pending, for_requester=True)):
        questions[each.run_id].append(
            Question(each.pk, each.summary, each.schema, each.expires_at, _errors_of(each))
        )
    counted = requests.values_list("run").annotate(
        total=Count("pk"), staff=Count("pk", filter=for_staff), open=Count("pk", filter=for_staff & pending)
    )
    counts = {run_id: (total, bool(waiting) if staff else None) for run_id, total, staff, waiting in counted}
    states = dict.fromkeys(run_ids, State(has_ended=True))
    for run in runs:
        request_count, waits_for_staff = counts.get(run.pk, (0, None))
        states[run.pk] = State(
            remarks=tuple(remarks[run.pk]),
            reply=without_reasoning(run.output or "") if run.status == RunStatus.SUCCEEDED else None,
            is_cut_short=run.output_cut_short,
            has_ended=not run.is_active,
            questions=tuple(questions[run.pk]) if run.status == RunStatus.WAITING else (),
            waits_for_staff=waits_for_staff,
            request_count=request_count,
            attempt=run.attempt,
        )
    return states


def remarks_before(question: Request) -> int:
    return _with_remarks([question.run_id]).filter(finished_at__lte=question.created_at).count()


def next_message(run_id: UUID) -> tuple[int, Secrets]:
    """The number of the message that the model is about to write, and what its stored copy will mask."""
    [run] = sql.select(Run, id=run_id, only="id secrets secret_marks credentials")
    return _with_remarks([run_id]).count(), run_secrets.of(run).for_output


def without_reasoning(text: str, *, is_whole: bool = True) -> str:
    """Some models put their reasoning before the reply, where Griptape leaves it."""
    if found := _REASONING.match(text):
        return without_reasoning(text[found.end() :], is_whole=is_whole)
    may_start = not is_whole and any(start.startswith(text.lstrip()) for start in _REASONING_STARTS)
    return "" if may_start else text


def _open_questions(pending: QuerySet[Request]) -> QuerySet[Request]:
    # In the same query, or an answer that is accepted in between would leave its question looking open.
    is_being_checked = Exists(Proposal.objects.filter(request=OuterRef("pk"), status=ProposalStatus.WAITING))
    return (
        pending.exclude(is_being_checked | Q(expires_at__lte=clock.now()))
        .only("run", "owner", "summary", "schema", "expires_at", "has_proposals")
        .order_by("created_at", "pk")
    )


def _errors_of(question: Request) -> dict[str, str]:
    errors = next((each.raw_errors for each in question.proposals if each.user_id == question.owner_id), None)
    # One about no field may be any exception of the developer's code.
    return {name: text if name else "This answer was not accepted." for name, text in (errors or {}).items()}


def _with_remarks(run_ids: Collection[UUID | None]) -> QuerySet[Step]:
    # Inside a text, JSON would have a backslash before each of these quotes.
    steps = Step.objects.filter(run__in=run_ids, kind="model").alias(json=Cast("shown", TextField()))
    return steps.filter(json__contains=f'"{REMARK}":')
