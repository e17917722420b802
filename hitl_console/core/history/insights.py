"""What Insights shows: how many approvals are asked for, how people decide them, and what models cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import clock
from hitl_console.core.history import (
    corrections,
    day_summaries,
    query,
    ranges,
    spot_checks,
    suggested_rules,
    usage,
)
from hitl_console.core.history.corrections import Corrections
from hitl_console.core.history.day_summaries import OUTCOMES, microseconds
from hitl_console.core.models import RequestStatus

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
class Insights:
    total: Tally
    by_day: dict[date, Tally]  # oldest first, none left out
    by_tool: dict[tuple[str, str], Tally]  # by agent and call name, busiest first
    corrections_by_day: list[Corrections]  # in the order of `by_day`
    corrections_by_tool: dict[tuple[str, str], list[Corrections]]  # the same, for tools that people decided
    usage_by_agent: dict[str, usage.Totals]
    checks: list[spot_checks.Checks]
    suggestions: list[suggested_rules.Suggestion]  # for auditors and admins


def gather(*, actor: Actor, days: int, only: tuple[str, str] | None = None, zone: tzinfo = UTC) -> Insights:
    """Count each request on the day that History lists it under, in `zone`.

    `only` narrows all but `by_tool` to one agent's tool.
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

    wanted = {name: own for name, own in rows_by_tool.items() if not only or _folded(name) == _folded(only)}
    shown = next(iter(wanted.values()), rows[:0]) if only else rows
    ends = np.array([microseconds(each) for each in midnights[1:]])
    day_of_row = np.searchsorted(ends, shown["date"], side="right")
    by_day = dict(zip(dates, map(_tally, _split(shown, day_of_row, days)), strict=True))

    decided = [name for name, tally in busiest.items() if name in wanted and tally.decisions]
    corrected = {name: corrections.by_day(wanted[name], ends) for name in decided}
    all_corrected = [corrections.total(each[day] for each in corrected.values()) for day in range(days)]

    agent, tool = only or ("", "")
    period = query.DecisionFilter(
        since=midnights[0], until=midnights[-1], agent=agent, tool=tool and query.exactly(tool)
    )
    checks = spot_checks.by_rule(actor, query.matching(actor, period).rows)
    used = usage.by_agent(actor, midnights[0], midnights[-1])
    used = {name: totals for name, totals in used.items() if not only or name.lower() == agent.lower()}

    suggestions = []
    if actor.has(Role.AUDITOR):
        calls_named = defaultdict(list)
        for name, call in zip(names, calls, strict=True):
            calls_named[name].append(call)
        tools = _most_approved(wanted, calls_named)
        suggestions = suggested_rules.suggest(actor=actor, tools=tools, since=midnights[0])
    return Insights(_tally(shown), by_day, busiest, all_corrected, corrected, used, checks, suggestions)


def _most_approved(
    rows_by_tool: dict[tuple[str, str], NDArray[np.void]], calls_named: Mapping[tuple[str, str], list[Any]]
) -> Iterator[suggested_rules.Tool]:
    """The tools on which people spend the most approvals come first."""
    approved = OUTCOMES.index(RequestStatus.APPROVED)
    dates = {name: rows["date"][rows["outcome"] == approved] for name, rows in rows_by_tool.items()}
    for name in sorted(dates, key=lambda name: (-len(dates[name]), name)):
        if name[1] and len(dates[name]) >= ranges.FEWEST_CALLS:
            latest = np.sort(dates[name])[-suggested_rules.MOST_READ :].astype("datetime64[us]").tolist()
            yield suggested_rules.Tool(*name, calls_named[name], [at.replace(tzinfo=UTC) for at in latest])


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
