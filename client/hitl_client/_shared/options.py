"""The options of a gate, as far as the client and a worker's gates share them."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from typing_extensions import TypedDict

# What an option that is a function gets. A worker's call has more fields than the client's.
CallType = TypeVar("CallType")
# Items such as {"type": "diff", "before": "a", "after": "b"}.
Evidence = Sequence[Mapping[str, Any]]
# The options that say who must approve. If one fails, the call goes to ADMINS_ONLY.
WHO_DECIDES = ("team", "min_approvals", "stages")
# Admins decide for every team, and nobody can join this one.
ADMINS_ONLY = "(admins)"


class StageOptions(TypedDict, total=False):
    team: str | None
    min_approvals: int


Stages = Sequence[StageOptions]


class ReviewOptions(TypedDict, total=False):
    editable: bool | Collection[str]
    redact: Collection[str]


class CallOptions(ReviewOptions, Generic[CallType], total=False):
    """Each is a value, or a function of the call."""

    when: bool | Callable[[CallType], bool]
    summary: str | Callable[[CallType], str] | None
    preview: str | Callable[[CallType], str] | None
    evidence: Evidence | Callable[[CallType], Evidence | None] | None
    risk: str | Callable[[CallType], str]
    team: str | Callable[[CallType], str | None] | None
    min_approvals: int | Callable[[CallType], int]
    stages: Stages | Callable[[CallType], Stages | None] | None


def check_options(options: Mapping[str, Any], known: Any) -> None:
    if unknown := options.keys() - known.__optional_keys__:
        raise TypeError(
            f"There is no option {min(unknown)!r}. Choose from {', '.join(sorted(known.__optional_keys__))}."
        )


def stages_in(options: Mapping[str, Any]) -> list[tuple[str, int]]:
    """The team and the number of people that these options ask for, in turn. "" is any operator."""
    stages = options.get("stages") or [options]
    return [(stage.get("team") or "", stage.get("min_approvals") or 1) for stage in stages]


def check_who_decides(options: Mapping[str, Any]) -> None:
    stages = options.get("stages")
    if not (stages is None or callable(stages) or _are_stages(stages)):
        example = '[{"team": "leads"}, {"team": "finance", "min_approvals": 2}]'
        raise ValueError(f"stages must be a list such as {example}.")
    if stages and (options.get("team") or options.get("min_approvals") not in (None, 1)):
        raise ValueError("stages cannot go with team or min_approvals. Give those in each stage.")


def _are_stages(stages: Any) -> bool:
    return isinstance(stages, list | tuple) and all(
        isinstance(stage, dict) and stage.keys() <= StageOptions.__optional_keys__ for stage in stages
    )


def value_of(name: str, option: Any, call: object) -> Any:
    value = option(call) if callable(option) else option
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError(f"`{name}` is async, and options are not awaited")
    return value


def listed(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name is as good as a list of one."""
    return (names,) if isinstance(names, str) else tuple(names)
