"""What callers pass in and get back."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from typing_extensions import TypedDict

from ._shared.options import CallOptions, Evidence, ReviewOptions, Stages

Json = dict[str, Any]


_Risk = Literal["low", "medium", "high"]
_Transcript = Iterable[Mapping[str, str]]


@dataclass(frozen=True)
class Ticket:
    """A request that was made. `url` is its page."""

    id: str
    url: str
    _sent: str = field(repr=False)
    _redacts: bool = field(repr=False)
    _secrets: Json = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Approval:
    """Leave to act once, with `arguments`."""

    ticket: Ticket
    arguments: Json = field(repr=False)
    edited: bool
    feedback: str
    # What to tell a model about the edit and the feedback. Empty if there was neither.
    _remark: str = field(default="", repr=False, compare=False)

    def _told_with(self, result: Any) -> Any:
        """Add the remark to a text. Anything else is for code, which the remark would break."""
        return f"{result}\n\n{self._remark}" if self._remark and isinstance(result, str) else result


@dataclass(frozen=True)
class Status:
    """Where a request stands. Redacted values are masked here, so never act on these `arguments`."""

    id: str
    url: str
    status: str
    arguments: Json = field(repr=False)
    edited: bool
    feedback: str
    answer: Any
    execution: str
    result: str | None
    # Each has `teams`, `min_approvals`, `approvals` and `status`.
    stages: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Call:
    """What an option that is a function gets."""

    args: Json = field(repr=False)
    tool: str
    context: Json


class _FixedOptions(ReviewOptions, total=False):
    activity: str
    agent: str
    expires_in: timedelta | float | None
    use_within: timedelta | float | None
    schema: Json | None


class QuestionOptions(TypedDict, total=False):
    key: str | None
    agent: str
    context: Json | None
    on_behalf_of: str | None
    transcript: _Transcript | None
    preview: str | None
    evidence: Evidence | None
    risk: _Risk
    team: str | None
    expires_in: timedelta | float | None


class Options(_FixedOptions, QuestionOptions, total=False):
    summary: str | None
    min_approvals: int
    stages: Stages | None
    left_out: Collection[str] | None


class GateOptions(_FixedOptions, CallOptions[Call], total=False):
    tool: str
    ignore: Collection[str]
    timeout: float | None
    key: Callable[[Call], str | None]
    context: Json | Callable[[Call], Json]
    on_behalf_of: str | Callable[[Call], str]
    transcript: _Transcript | Callable[[Call], _Transcript]
    on_refusal: Literal["raise", "return"]


class AdapterOptions(GateOptions, total=False):
    optional: bool
