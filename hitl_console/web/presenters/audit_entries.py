"""Presents audit events on the history pages, with readable titles and labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from django.utils.dateparse import parse_datetime

from hitl_console._shared.changes import ABSENT, changes_in
from hitl_console.audit.log import ERASED, REDACTED
from hitl_console.audit.models import Event
from hitl_console.base.values import changed_names, dump_json
from hitl_console.core.models import Kind
from hitl_console.web.presenters.event_titles import subject_of, title_of
from hitl_console.web.rendering.results import readable

_LABELS = {
    "by": "Decided by",
    "feedback": "Feedback for the agent",
    "note": "Note for the record",
    "min_approvals": "Approvals needed",
    "reason": "Why it was held",
    "redact": "Redacted",
    "assignee": "Assigned to",
    "errors": "Why it was refused",
}
_REFUSAL_LABELS = {"by": "Sent by", "answer": "Answer tried"}
_MOST_EXCERPTS = 20
_SHOWN_ONCE = (
    *("arguments", "preview", "evidence", "reason", "context", "on_behalf_of", "editable", "redact"),
    *("risk", "teams", "min_approvals", "needs", "expires_at", "escalate_to", "rules"),
)


@dataclass(frozen=True)
class Entry:
    event: Event
    # The values, as JSON, that earlier entries on the page showed. This entry omits any that are unchanged.
    already_shown: dict[str, str] = field(default_factory=dict)
    with_notes: bool = True
    # The kind of request in whose story this stands. Elsewhere, a result is shown exactly as it is stored.
    story_of: str = ""

    @cached_property
    def data(self) -> dict[str, Any]:
        data = self.event.data or {}
        return {name: value for name, value in data.items() if self.with_notes or name != "note"}

    @property
    def title(self) -> str:
        return title_of(self.event)

    @property
    def subject(self) -> str:
        return subject_of(self.event)

    @property
    def tone(self) -> str:
        """The word that picks the badge's colour. Votes and rule changes are not outcomes, and get none."""
        return "" if self.event.kind.startswith(("request.voted", "rule.")) else self.event.outcome

    @property
    def changes(self) -> list[tuple[str, list[Any], list[Any]]]:
        """(name, before, after) for each edited name. A side is a list: one value, or empty if absent."""
        before, after = self.data.get("before"), self.data.get("after")
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return []
        return [
            (name, [before[name]] if name in before else [], [after[name]] if name in after else [])
            for name in changed_names(before, after)
        ]

    @cached_property
    def excerpts(self) -> list[tuple[str, list[Any], list[Any]]]:
        """Like `changes`, with only the parts that differ of a long argument. Empty if there is none."""
        if self.event.kind not in ("request.edited", "request.refused"):
            return []
        rows, is_shortened = [], False
        for name, *whole in self.changes:
            found = list(
                islice(changes_in(name, self.data["before"], self.data["after"]), _MOST_EXCERPTS + 1)
            )
            if len(found) > _MOST_EXCERPTS:
                rows.append((name, whole[0], whole[1]))
                continue
            is_shortened |= any(change.is_excerpt or change.place != name for change in found)
            rows += [(change.place, _listed(change.before), _listed(change.after)) for change in found]
        return rows if is_shortened else []

    @property
    def details(self) -> list[tuple[str, Any]]:
        if self.event.kind in (ERASED, REDACTED):
            return [("Entries affected", len(self.data))]
        omitted = {"before", "after"} if self.changes else set()
        if self.event.kind not in ("request.created", "request.rechecked"):
            omitted.add("summary")
        omitted |= {
            name
            for name in self.already_shown.keys() & self.data.keys()
            if self.already_shown[name] == dump_json(self.data[name])
        }
        # `needs` says these in words.
        omitted |= (
            {"stages", *(["min_approvals"] if "needs" in self.data else [])}
            if self.event.request_id
            else set()
        )
        if self.data.get("counted"):
            omitted.add("counted")
        return [
            self._detail(name, value)
            for name, value in self.data.items()
            if name not in omitted and value not in (None, "", [], {})
        ]

    def _detail(self, name: str, value: Any) -> tuple[str, Any]:
        if name == "feedback" and self.story_of == Kind.RECOVERY:
            return "What happened", value
        if name == "result" and self.story_of and isinstance(value, str):
            value = readable(value)
        return _label(name, self.event.kind), _readable(name, value)


def build_entries(events: Iterable[Event], *, with_notes: bool, story_of: str) -> list[Entry]:
    """Make the entries of one request's history. The call and its terms are repeated only if they change."""
    entries: list[Entry] = []
    already_shown: dict[str, str] = {}
    for event in events:
        entries.append(entry := Entry(event, already_shown, with_notes, story_of))
        already_shown = already_shown | {
            name: dump_json(value) for name, value in entry.data.items() if name in _SHOWN_ONCE
        }
    return entries


def _listed(value: Any) -> list[Any]:
    return [] if value is ABSENT else [value]


def _label(name: str, kind: str) -> str:
    if kind == "request.refused" and name in _REFUSAL_LABELS:
        return _REFUSAL_LABELS[name]
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def _readable(name: str, value: Any) -> Any:
    if name == "rules":
        return "\n".join(
            f"{rule['name']} ({rule['effect']}){rule['error'] and ' could not be evaluated: '}{rule['error']}"
            + (f": {rule['because']}" if "because" in rule else "")
            for rule in value
        )
    if name == "errors" and isinstance(value, dict):
        return "\n".join(f"{field}: {error}" if field else str(error) for field, error in value.items())
    # Redaction can change any string, so this one may no longer parse as a time.
    if name == "expires_at":
        return parse_datetime(value) or value
    if isinstance(value, bool):
        return "yes" if value else "no"
    is_names = name != "answer" and isinstance(value, list) and all(isinstance(item, str) for item in value)
    return ", ".join(value) if is_names else value
