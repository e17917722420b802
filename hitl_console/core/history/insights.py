"""How many approvals are asked for, and how people decide them, by day and by tool."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

import numpy as np
from numpy.typing import NDArray

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import clock
from hitl_console.core.history import day_summaries
from hitl_console.core.history.day_summaries import OUTCOMES, microseconds
from hitl_console.core.models import Effect, RequestStatus, Rule
from hitl_console.core.rules import policy

CANDIDATE_DECISIONS = 10
CANDIDATE_SECONDS = 30
_PEOPLES_OUTCOMES = [OUTCOMES.index(RequestStatus.APPROVED), OUTCOMES.index(RequestStatus.DENIED)]


@dataclass(frozen=True)
class Tally:
    """Rates and times count only people's decisions. A rule decides at once, and would skew them."""

    # By status, with "automatic" for what a rule decided.
    outcomes: Counter[str]
    # The seconds that people took.
    median: float | None
    p95: float | None

    @property
    def decisions(self) -> int:
        return self.outcomes[RequestStatus.APPROVED] + self.outcomes[RequestStatus.DENIED]

    @property
    def volume(self) -> int:
        return self.outcomes.total()

    @property
    def approval_rate(self) -> float | None:
        return self.outcomes[RequestStatus.APPROVED] / self.decisions if self.decisions else None

    @property
    def percent_approved(self) -> int:
        """Rounded down, so that 100 means no denial at all."""
        return self.outcomes[RequestStatus.APPROVED] * 100 // max(1, self.decisions)


@dataclass(frozen=True)
class Candidate:
    """A tool whose calls people always approve, without edits, within seconds."""

    agent: str
    tool: str
    tally: Tally
    switched_off: Rule | None  # an allow rule that would approve those calls


@dataclass(frozen=True)
class Insights:
    total: Tally
    by_day: dict[date, Tally]  # oldest first, none left out
    by_tool: dict[tuple[str, str], Tally]  # by agent and call name, busiest first
    candidates: list[Candidate]


def gather(*, actor: Actor, days: int, only: tuple[str, str] | None = None, zone: tzinfo = UTC) -> Insights:
    """Count each request on the day that History lists it under, in `zone`.

    `only` narrows the total and the days to one agent's tool.
    """
    today = clock.now().astimezone(zone).date()
    dates = [today - timedelta(days=back) for back in reversed(range(days))]
    midnights = [datetime.combine(day, time(), zone) for day in (*dates, today + timedelta(days=1))]
    calls, rows = day_summaries.approvals_between(actor, midnights[0], midnights[-1])

    # History and rules ignore case, so names that differ only in that are one tool.
    spelled = [(agent, f"{tool}.{activity}" if activity else tool) for agent, tool, activity in calls]
    spellings = {_folded(name): name for name in sorted(spelled, reverse=True)}
    names = [spellings[_folded(name)] for name in spelled]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    tool_of_row = np.array([numbers[name] for name in names], dtype=int)[rows["call"]]
    rows_by_tool = dict(zip(numbers, _split(rows, tool_of_row, len(numbers)), strict=True))
    by_tool = {name: _tally(own) for name, own in rows_by_tool.items() if len(own)}
    busiest = dict(sorted(by_tool.items(), key=lambda item: (-item[1].volume, item[0])))

    shown = rows_by_tool.get(spellings.get(_folded(only), only), rows[:0]) if only else rows
    day_of_row = np.searchsorted([microseconds(each) for each in midnights[1:]], shown["date"], side="right")
    by_day = dict(zip(dates, map(_tally, _split(shown, day_of_row, days)), strict=True))

    rules = list(Rule.objects.filter(run=None).order_by("pk"))
    call_named = dict(zip(names, calls, strict=True))
    candidates = []
    for name in busiest if actor.has(Role.AUDITOR) else ():
        covering = [rule for rule in rules if policy.covers(rule, *call_named[name])]
        if candidate := _candidate(name, rows_by_tool[name], covering):
            candidates.append(candidate)
    return Insights(_tally(shown), by_day, busiest, candidates)


def _folded(name: tuple[str, str]) -> tuple[str, ...]:
    return tuple(part.lower() for part in name)


def _split(rows: NDArray[np.void], groups: NDArray[np.integer], count: int) -> list[NDArray[np.void]]:
    """One array for each of `count` groups, given the number of each row's group."""
    # NumPy sorts small integers in linear time.
    in_order = rows.take(np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable"))
    return np.split(in_order, np.bincount(groups, minlength=count).cumsum())[:-1]


def _by_people(rows: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.isin(rows["outcome"], _PEOPLES_OUTCOMES, kind="sort")


def _tally(rows: NDArray[np.void]) -> Tally:
    counts = zip(OUTCOMES, np.bincount(rows["outcome"]).tolist(), strict=False)
    outcomes = Counter({outcome: count for outcome, count in counts if count})
    seconds = np.maximum(0, rows["taken"][_by_people(rows)]) / 1e6
    if not len(seconds):
        return Tally(outcomes, None, None)
    places = [(len(seconds) - 1) // 2, len(seconds) // 2, math.ceil(len(seconds) * 0.95) - 1]
    below, above, p95 = np.partition(seconds, places)[places].tolist()
    return Tally(outcomes, (below + above) / 2, p95)


def _candidate(name: tuple[str, str], rows: NDArray[np.void], rules: list[Rule]) -> Candidate | None:
    """Weigh people's decisions on one tool as a case for an allow rule, beside the rules that cover it."""
    # A rule without a condition already settles every call, whatever its effect.
    if any(rule.enabled and not rule.condition for rule in rules):
        return None
    allowing = [rule for rule in rules if rule.effect == Effect.ALLOW]
    counts = _by_people(rows)
    # Calls from before an allow rule was made may be the very ones that it now approves.
    if made := [rule.created_at for rule in allowing if rule.enabled]:
        counts &= rows["date"] - rows["taken"] >= microseconds(max(made))
    if counts.sum() < CANDIDATE_DECISIONS or not rows["allowable"][counts].all():
        return None
    tally = _tally(rows.compress(counts))
    if tally.approval_rate != 1 or (tally.p95 or 0) > CANDIDATE_SECONDS:
        return None
    switched_off = next((rule for rule in allowing if not rule.enabled and not rule.condition), None)
    return Candidate(*name, tally, switched_off)
