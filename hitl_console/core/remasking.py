"""Masking stored copies again, for a secret that was not known as one when they were written.

The `of_*` functions only read, and give what would change. `save` expects the run or the request locked.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Model

from hitl_console.audit.models import Entry
from hitl_console.base.limits import NAME_CHARACTERS
from hitl_console.base.secrecy import Secrets
from hitl_console.core import masking
from hitl_console.core.evidence import storage as evidence_storage
from hitl_console.core.models import Request, Run, Step

# A row, and the new values of its fields.
Change = tuple[Model, dict[str, Any]]

_REQUEST_FIELDS = (
    *("summary", "preview", "reason", "explanation", "arguments", "original_arguments", "context"),
    *("feedback", "answer", "closed_because", "rules", "transcript"),
)
_ACTION_FIELDS = ("result", "void_because", "ran_with")
# By their names in rows and events, the fields that are masked as results, and as other text.
# The rest is masked as arguments are.
_OUTPUTS = (
    *("output", "error", "errors", "setback", "shown", "result", "reason", "transcript"),
    *("feedback", "note", "text", "comment", "because", "closed_because", "void_because"),
)
_TEXTS = (
    *("input", "context", "on_behalf_of", "summary", "preview"),
    *("explanation", "answer", "rules", "evidence", "name"),
)


def of_run(run: Run, secrets: Secrets) -> Iterator[Change]:
    changed = _changed(run, secrets, "input", "context", "output", "error", "setback")
    if changed := changed | _beneficiary(run, secrets):
        yield run, changed


def of_step(step: Step, secrets: Secrets) -> Iterator[Change]:
    if changed := _changed(step, secrets, "name", "shown"):
        yield step, changed


def of_request(request: Request, secrets: Secrets) -> Iterator[Change]:
    """Where a shown copy was the only one, the real text is kept beside it, for the agent or a reveal."""
    changed = _changed(request, secrets, *_REQUEST_FIELDS)
    schema = masking.mask_schema(request.raw_texts.get("schema", request.schema), secrets)
    if schema != request.schema:
        changed["schema"] = schema
    if changed:
        texts = {name: getattr(request, name) for name in ("summary", "preview", "schema") if name in changed}
        changed |= {"raw_texts": texts | request.raw_texts, "revealed_to": []}
    if evidence := evidence_storage.scrubbed_again(request, secrets):
        yield evidence, {"items": evidence.items, "raw_items": evidence.raw_items}
        changed |= {"conceals_evidence": True, "revealed_to": []}
    if changed := changed | _beneficiary(request, secrets):
        yield request, changed
    if (action := request.action) and (changed := _changed(action, secrets, *_ACTION_FIELDS)):
        is_read_back = "result" in changed and request.run_id is None
        yield action, changed | ({"raw_result": action.raw_result or action.result} if is_read_back else {})
    for vote in request.votes.all():
        if changed := _changed(vote, secrets, "feedback", "note"):
            real = {"raw_feedback": vote.raw_feedback or vote.feedback} if "feedback" in changed else {}
            yield vote, changed | real
    for comment in request.comments.all() if request.comment_count else ():
        if changed := _changed(comment, secrets, "text"):
            yield comment, changed


def scrub_event(event: Entry, secrets: Secrets) -> dict[str, Any]:
    return _scrub(event.data or {}, secrets)


def save(changes: Iterable[Change]) -> None:
    for row, values in changes:
        type(row)._default_manager.filter(pk=row.pk).update(**values)


def _scrub(fields: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    scrubbed: dict[str, Any] = {}
    for name, value in fields.items():
        its = secrets.for_output if name in _OUTPUTS else secrets if name in _TEXTS else secrets.for_arguments
        scrubbed |= masking.scrub({name: value}, its)
    return scrubbed


def _changed(row: Model, secrets: Secrets, *names: str) -> dict[str, Any]:
    before = {name: getattr(row, name) for name in names}
    return {name: value for name, value in _scrub(before, secrets).items() if value != before[name]}


def _beneficiary(row: Run | Request, secrets: Secrets) -> dict[str, Any]:
    shown = masking.scrub(row.on_behalf_of, secrets)[:NAME_CHARACTERS]
    return {} if shown == row.on_behalf_of else {"on_behalf_of": shown, "raw_on_behalf_of": row.beneficiary}
