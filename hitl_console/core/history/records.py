"""One request as the history tells it: what was proposed, who voted, what was decided and what came of it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import SYSTEM
from hitl_console.audit import sealing
from hitl_console.base.values import changed_names
from hitl_console.core import parts
from hitl_console.core.masking import has_mask
from hitl_console.core.models import ActionStatus, Request, RequestStatus, Source, Vote

_CLOSING_EVENTS = ("request.cancelled", "action.skipped")


@dataclass
class Record:
    """Holds masked values only."""

    request: Request
    proposed: dict[str, Any]
    votes: list[Vote] = field(default_factory=list)
    editors: list[str] = field(default_factory=list)
    # Who said how the action ended, if it was cut off and could not say so itself.
    reported_by: str = ""
    # Who cancelled the request or withdrew its approval. Empty if the console did so by itself.
    closed_by: str = ""

    @property
    def status(self) -> str:
        """The request's status, unless `query.VOID` or `query.CHECKING` matches it."""
        request = self.request
        if request.action_status == ActionStatus.SKIPPED and (request.stale or request.source == Source.ASK):
            return "void"
        is_unstarted = request.action_status == ActionStatus.NOT_STARTED
        if request.status == RequestStatus.APPROVED and request.stale and is_unstarted:
            return "checking"
        return request.status

    @property
    def date(self) -> datetime:
        return self.request.decided_at or self.request.created_at

    @property
    def time_taken(self) -> timedelta | None:
        decided_at = self.request.decided_at
        return max(timedelta(), decided_at - self.request.created_at) if decided_at else None

    @property
    def edited_names(self) -> list[str]:
        arguments = self.request.arguments
        names = changed_names(self.proposed, arguments)
        if names or self.request.original_arguments is None:
            return names
        # One credential in place of another looks the same.
        return [
            name for name, value in arguments.items() if has_mask(value) and name in self.request.editable
        ]

    @property
    def action(self) -> str | None:
        """The action's state, or None if the request did not let one start."""
        return self.request.action.status if self.request.action else None

    @property
    def result(self) -> str | None:
        return self.request.action.result if self.request.action else None

    @property
    def ran_with(self) -> dict[str, Any] | None:
        """What ran, if that was not what was approved."""
        return self.request.action.ran_with if self.request.action else None

    @property
    def closed_because(self) -> str:
        return self.request.void_because

    def counts(self, vote: Vote) -> bool:
        """False after a later edit, or if its voter had lost the right to it when the request was granted."""
        if vote.void:
            return False
        was_granted = self.request.status in (RequestStatus.APPROVED, RequestStatus.ANSWERED)
        return not was_granted or vote.user.username in self.request.decided_by.split(", ")


def records_of(requests: list[Request]) -> list[Record]:
    """Takes the same few queries for any number of requests."""
    earlier = _earlier_rounds(parts.load(requests, with_results=True))
    records = {request.pk: Record(request, _first_arguments(request, earlier)) for request in requests}
    _add_earlier_editors(records, earlier)
    for vote in Vote.objects.filter(request__in=list(records)).select_related("user"):
        records[vote.request_id].votes.append(vote)
    kinds = ["request.edited", "action.finished", *_CLOSING_EVENTS]
    events = sealing.events().filter(request_id__in=list(records), kind__in=kinds)
    for event in events.order_by("seq").values_list("request_id", "kind", "actor", "via", named=True):
        assert event.request_id is not None
        record = records[event.request_id]
        if event.kind == "action.finished":
            record.reported_by = event.actor if is_persons_word(event.actor, event.via) else ""
        elif event.kind in _CLOSING_EVENTS:
            record.closed_by = "" if event.actor == SYSTEM.name else event.actor
        elif event.actor not in record.editors:
            record.editors.append(event.actor)
    return list(records.values())


def is_persons_word(actor: str, via: str) -> bool:
    """Whether an `action.finished` event stores the answer to a recovery, and not the action's own result."""
    return via == SYSTEM.via and actor != SYSTEM.name


def proposed_arguments(request: Request) -> dict[str, Any]:
    """The agent's own, masked."""
    return _first_arguments(request, _earlier_rounds([request]))


def _first_arguments(request: Request, earlier: dict[UUID, list[Request]]) -> dict[str, Any]:
    first = (earlier.get(request.pk) or [request])[0]
    return first.arguments if first.original_arguments is None else first.original_arguments


def _earlier_rounds(requests: list[Request]) -> dict[UUID, list[Request]]:
    """A call that is asked again may start from a person's edit. Its first round has the agent's own."""
    again = [request for request in requests if request.round and request.source == Source.GATE]
    stored = Request.objects.filter(
        run__in={each.run_id for each in again}, key__in={each.key for each in again}
    )
    rounds = defaultdict(list)
    for each in stored.only("run", "key", "round", "digest", "arguments", "original_arguments").order_by(
        "round"
    ):
        rounds[each.run_id, each.key, each.digest].append(each)
    return {
        request.pk: [
            each for each in rounds[request.run_id, request.key, request.digest] if each.round < request.round
        ]
        for request in again
    }


def _add_earlier_editors(records: dict[UUID, Record], earlier: dict[UUID, list[Request]]) -> None:
    inherits = [record for pk, record in records.items() if earlier.get(pk) and record.edited_names]
    ids = {each.pk for record in inherits for each in earlier[record.request.pk]}
    if not ids:
        return
    edits = sealing.events().filter(request_id__in=ids, kind="request.edited").order_by("seq")
    found = list(edits.values_list("request_id", "actor"))
    for record in inherits:
        own = {each.pk for each in earlier[record.request.pk]}
        record.editors = list(dict.fromkeys(actor for request_id, actor in found if request_id in own))
