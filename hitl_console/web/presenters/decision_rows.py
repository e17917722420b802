"""The rows of History's list of decisions."""

from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from hitl_console._shared.changes import ABSENT, changes_in
from hitl_console.base.values import dump_json
from hitl_console.core.history.records import Record
from hitl_console.web.rendering.statuses import STATUS_LABELS

_VOTES = {"approve": "approved", "deny": "denied", "answer": "answered"}


@dataclass(frozen=True)
class DecisionRow:
    record: Record

    @property
    def status_label(self) -> str:
        return STATUS_LABELS[self.record.status]

    @property
    def proposed(self) -> str:
        return _in_a_line(self.record.proposed)

    @property
    def ran_with(self) -> str:
        return _in_a_line(self.record.ran_with or {})

    @cached_property
    def edits(self) -> list[tuple[str, str, str]]:
        """(place, proposed value, edited value) for each change. Each argument's first change comes first."""
        before, after = self.record.proposed, self.record.request.arguments
        found = [list(changes_in(name, before, after)) for name in self.record.edited_names]
        changes = [change for turn in zip_longest(*found) for change in turn if change]
        return [(change.place, _shown(change.before), _shown(change.after)) for change in changes]

    @property
    def votes(self) -> list[tuple[str, str, bool, str]]:
        """(voter, what they did, whether it counted, their feedback) for each vote."""
        return [
            (
                vote.user.username,
                _VOTES.get(vote.action, f"chose {vote.action.replace('_', ' ')}"),
                self.record.counts(vote),
                vote.feedback,
            )
            for vote in self.record.votes
        ]

    @property
    def answer(self) -> str:
        answer = self.record.request.answer
        return "" if answer is None else answer if isinstance(answer, str) else dump_json(answer)


def _in_a_line(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}: {dump_json(value)}" for name, value in arguments.items())


def _shown(value: Any) -> str:
    return "absent" if value is ABSENT else dump_json(value)
