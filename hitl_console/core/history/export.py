"""The history of decisions as CSV or JSON Lines, with one row for each request."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import prefetch_related_objects

from hitl_console.accounts.actors import Actor
from hitl_console.audit import formats
from hitl_console.core import content, masking, shared_runs
from hitl_console.core.history.query import Matches
from hitl_console.core.history.records import Record, records_of
from hitl_console.core.models import RequestStatus
from hitl_console.core.requests import progress, stages

_COLUMNS = (
    *("request_id", "type", "status", "asked_at", "decided_at", "seconds_taken", "agent", "tool", "summary"),
    *("proposed_arguments", "approved_arguments", "edited_arguments", "edited_by", "answer", "feedback"),
    *("decided_by", "automatic", "votes", "approvals_needed", "risk", "teams", "reason", "explanation"),
    *("action", "result", "result_reported_by", "closed_because", "closed_by"),
    *("started_by", "on_behalf_of", "context"),
    *(
        "run_id",
        "conversation_id",
        "round",
        "run_input",
        "run_status",
        "run_output",
        "erased",
        "use_by",
        "stages",
        "ran_with",
    ),
)


def export(actor: Actor, matches: Matches, format: str) -> Iterator[str]:
    rows = _rows(actor, matches)
    return formats.csv_pieces(_COLUMNS, rows) if format == "csv" else formats.jsonl_pieces(rows)


def _rows(actor: Actor, matches: Matches) -> Iterator[dict[str, Any]]:
    for batch in replace(matches, rows=matches.rows.defer("preview", "schema", "raw_texts")).batches():
        prefetch_related_objects(batch, "run", "owner")
        shared_runs.withhold(actor, [request.run for request in batch if request.run], batch)
        yield from map(_row, records_of(batch))


def _row(record: Record) -> dict[str, Any]:
    request, run = record.request, record.request.run
    progress.bring_up_to_date(request, record.votes)
    erased, taken = request.erased_at is not None, record.time_taken
    is_approved = record.status == RequestStatus.APPROVED
    return {
        "request_id": str(request.pk),
        "type": request.kind,
        "status": record.status,
        "asked_at": request.created_at.isoformat(),
        "decided_at": request.decided_at and request.decided_at.isoformat(),
        "seconds_taken": None if taken is None else round(taken.total_seconds(), 3),
        "agent": request.agent,
        "tool": request.call_name,
        "summary": request.summary,
        "proposed_arguments": None if erased else record.proposed,
        "approved_arguments": request.arguments if is_approved and not erased else None,
        "edited_arguments": request.arguments if record.edited_names else None,
        "edited_by": record.editors,
        "answer": request.answer,
        "feedback": request.feedback,
        "decided_by": request.decided_by,
        "automatic": request.automatic,
        "votes": [
            {
                "by": vote.user.username,
                "action": vote.action,
                "counted": record.counts(vote),
                "at": vote.created_at.isoformat(),
                **{name: getattr(vote, name) for name in ("version", "via", "feedback", "note")},
            }
            for vote in record.votes
        ],
        "approvals_needed": sum(need.min_approvals for need in request.needs),
        "risk": request.risk,
        "teams": list(request.teams),
        "reason": request.reason,
        "explanation": request.explanation,
        "action": record.action,
        "result": record.result,
        "result_reported_by": record.reported_by,
        "closed_because": record.closed_because,
        "closed_by": record.closed_by,
        "started_by": request.owner.username,
        # Versions before 0.4 stored this unmasked.
        "on_behalf_of": request.on_behalf_of
        and masking.scrub(request.on_behalf_of, content.secrets_of(request)),
        "context": request.context,
        "run_id": run and str(run.pk),
        "conversation_id": run and str(run.conversation_id),
        "round": request.round,
        "run_input": run and run.input,
        "run_status": run and run.status,
        "run_output": run and run.output,
        "erased": erased,
        "use_by": request.use_by and request.use_by.isoformat(),
        "stages": stages.described(request),
        "ran_with": record.ran_with,
    }
