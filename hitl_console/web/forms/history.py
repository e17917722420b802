"""The filter forms of History's two lists, which are read from the query string."""

from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import QueryDict

from hitl_console.audit.query import EventFilter
from hitl_console.core.history.query import DecisionFilter
from hitl_console.web.forms.base import Form, text_field
from hitl_console.web.rendering.statuses import ACTION_LABELS, STATUS_LABELS
from hitl_console.web.zones import find_zone

_KINDS = {
    "": "Any",
    "request": "Requests and votes",
    "request.edited": "Edits",
    "request.escalated": "Escalations",
    "request.revealed": "Reveals",
    "assignment": "Assignments",
    "comment": "Comments",
    "action": "Actions",
    "run": "Runs",
    "rule": "Rules",
    "user": "Users and sign-ins",
    "team": "Teams",
    "token": "Tokens",
    "destination": "Destinations",
    "content": "Erasure and redaction",
}
_OUTCOMES = {
    "": "Any",
    **{name: name.capitalize() for name in ("approved", "denied", "answered", "expired", "cancelled")},
    # When several people approve, the "approved" event names only the last. This finds the others too.
    "approve": "Voted to approve",
    **{name: name.capitalize() for name in ("succeeded", "failed", "skipped", "unknown")},
}
_TYPES = {"": "Any", "approval": "Approvals", "question": "Questions", "recovery": "Recoveries"}
_STATUSES = {
    "": "Any",
    **STATUS_LABELS,
    "edited": "Approved with edits",
    "corrected": "Denied or edited by people",
    "automatic": "Decided by a rule",
}
_ACTIONS = {"": "Any", **ACTION_LABELS}
_CHECKS = {
    "agreed": "that people approved unchanged",
    "disagreed": "that people denied or edited",
    "dropped": "that were withdrawn or expired",
    "waiting": "that still wait",
}


class _MenuField(forms.CharField):
    def __init__(self, label: str, options: dict[str, str]) -> None:
        super().__init__(label=label, required=False, widget=forms.Select)
        self.options = options


def _date_field(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        validators=[MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(9000, 1, 1))],
        error_messages={"invalid": "Give a date like 2026-01-31."},
        widget=forms.DateInput({"type": "date"}),
    )


class HistoryForm(Form):
    """The filters that both lists have."""

    search = text_field("Search", type="search", placeholder="Words, numbers or an id")
    agent = text_field("Agent", list="agents")
    tool = text_field("Tool", list="tools")
    since = _date_field("From")
    until = _date_field("To")
    zone = forms.CharField(required=False, widget=forms.HiddenInput)
    run = forms.UUIDField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        for name, field in self.fields.items():
            if isinstance(field, _MenuField):
                # The query string may hold a value that the menu lacks, such as `user.added`. Add it.
                chosen = data.get(name, "")
                field.widget.choices = (field.options | {chosen: field.options.get(chosen, chosen)}).items()

    def clean_zone(self) -> ZoneInfo:
        if zone := find_zone(self.cleaned_data["zone"] or "UTC"):
            return zone
        raise forms.ValidationError("This server does not know that time zone.")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", "This is before the From date.")

    def _filters(self, *own: str) -> dict[str, Any]:
        """Both dates are inclusive, in the viewer's time zone."""
        data = self.cleaned_data
        since, until, zone = data["since"], data["until"], data["zone"]
        return {
            **{name: data[name] for name in ("search", "agent", "tool", *own)},
            "since": since and datetime.combine(since, time(), zone),
            "until": until and datetime.combine(until + timedelta(days=1), time(), zone),
            "run_id": data["run"],
        }


class DecisionsForm(HistoryForm):
    voter = text_field("Voter", list="people")
    type = _MenuField("Type", _TYPES)
    status = _MenuField("Decision", _STATUSES)
    action = _MenuField("Result", _ACTIONS)
    drawn_by = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)
    check = forms.ChoiceField(required=False, choices=_CHECKS, widget=forms.HiddenInput)

    field_order = ["search", "voter", "agent", "tool", "type", "status", "action"]

    @property
    def spot_checks(self) -> str:
        """Says which spot checks are listed, if only those are."""
        rule_id, check = self.cleaned_data.get("drawn_by"), self.cleaned_data.get("check", "")
        which = ["spot checks", "of one rule" if rule_id else "", _CHECKS.get(check, "")]
        return " ".join(filter(None, which)) if rule_id or check else ""

    def decision_filter(self) -> DecisionFilter:
        return DecisionFilter(**self._filters("voter", "type", "status", "action", "drawn_by", "check"))


class EventsForm(HistoryForm):
    person = text_field("Person", list="people")
    kind = _MenuField("Events", _KINDS)
    outcome = _MenuField("Outcome", _OUTCOMES)
    before = forms.IntegerField(required=False, min_value=0, max_value=2**62, widget=forms.HiddenInput)

    field_order = ["search", "person", "agent", "tool", "kind", "outcome"]

    def event_filter(self) -> EventFilter:
        return EventFilter(**self._filters("person", "kind", "outcome"))
