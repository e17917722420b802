"""A call that another turn of the conversation has asked about. Two turns that overlap make it only once."""

from collections.abc import Sequence
from typing import Any

from hitl_console.base import sql
from hitl_console.base.values import digest, same_json, whole_numbers
from hitl_console.core import overlaps, parts
from hitl_console.core.drafts import Draft
from hitl_console.core.models import ActionStatus, Kind, Request, RequestStatus, Run, Source

# It says nothing of the decision, which is the other turn's to report.
ALREADY_ASKED = (
    "The same thing was already asked for in another turn of this conversation, which reports what came of "
    "it. Do not try it again."
)


def digest_of_call(arguments: dict[str, Any]) -> str:
    return digest(whole_numbers(arguments))


def asked_beside(run: Run, tool: str, activity: str) -> list[Request]:
    """What those turns asked staff or the rules about this activity, decided since or not."""
    # This turn may remember one of these, but whoever wrote its message did not yet know how that would end.
    ended_since = Run.objects.filter(
        conversation_id=run.conversation_id, created_at__lt=run.created_at, finished_at__gte=run.created_at
    )
    turns = [*overlaps.turns_beside(run), *ended_since.values_list("pk", flat=True)]
    asked = Request.objects.filter(
        run__in=turns, tool=tool, activity=activity, for_requester=False, erased_at=None
    )
    asked = asked.exclude(kind=Kind.RECOVERY).exclude(automatic=True, status=RequestStatus.DENIED)
    return [each for each in parts.load(asked.select_related("run")) if not _was_dropped(each)]


def is_same_call(request: Request, step_digest: str, spellings: Sequence[dict[str, Any] | None]) -> bool:
    """`spellings` are the arguments as the model gave them, as people see them, or as the tool reads them."""
    ours = [each for each in spellings if each is not None]
    if request.source != Source.GATE:
        return request.call_digest in map(digest_of_call, ours)
    theirs = [request.raw_arguments, request.raw_parsed]
    if request.original_arguments is not None:
        # No edit can change a redacted argument.
        redacted = {name: value for name, value in request.raw_arguments.items() if name in request.redact}
        theirs.append(request.original_arguments | redacted)
    return request.digest == step_digest or any(same_json(one, other) for one in ours for other in theirs)


def is_repeat(run: Run, draft: Draft, asked_digest: str, call_digest: str | None) -> bool:
    """For a locked run, in the transaction that would open the request."""
    if not run.has_overlap or draft.source not in (Source.GATE, Source.CONFIRM):
        return False
    # Two turns may come to the same call at the same moment.
    sql.lock_digest(digest(["requests", str(run.conversation_id)]))
    asked = [each for each in asked_beside(run, draft.tool, draft.activity) if each.source == draft.source]
    if draft.source == Source.GATE:
        return any(is_same_call(each, asked_digest, [draft.arguments, draft.parsed]) for each in asked)
    return any(each.digest == asked_digest and each.call_digest in (None, call_digest) for each in asked)


def _was_dropped(request: Request) -> bool:
    """A turn that goes on asks again in place of a void request."""
    assert request.run is not None
    has_started = request.action is not None and request.action_status != ActionStatus.SKIPPED
    return request.is_void and not (has_started or request.run.is_active)
