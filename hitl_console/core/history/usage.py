"""Tokens and cost by agent.

Adding up millions of turns takes seconds, so each finished day is added up once and kept as a `UsageSummary`.
An operator counts a run only if all that it asked was for their teams, as its turns belong to no one request.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.core import access, shared_runs
from hitl_console.core.history import summary_days
from hitl_console.core.history.summary_days import DAY, finished_days, midnight
from hitl_console.core.models import Request, Run, Usage, UsageSummary
from hitl_console.core.states.runs import ACTIVE

_IDS_PER_QUERY = 500
_SUMS = {
    "turns": Count("*"),
    "priced": Count("cost"),
    "input": Sum("input_tokens", default=0),
    "output": Sum("output_tokens", default=0),
    "dollars": Sum("cost", default=0),
}


class Totals(NamedTuple):
    turns: int
    priced: int
    input_tokens: int
    output_tokens: int
    nanodollars: int  # of the turns that have a price

    @property
    def cost(self) -> Decimal:
        return Decimal(self.nanodollars).scaleb(-9)

    @property
    def unpriced(self) -> int:
        return self.turns - self.priced


# An agent, who sees its turns, and their `Totals`. Who is the audiences of the runs' requests or, while a run
# may still ask others, its id. This is stored, so a change needs a migration that deletes the summaries.
_Group = list[Any]


def total(parts: Iterable[Iterable[int]]) -> Totals:
    return Totals(*map(sum, zip([0] * len(Totals._fields), *parts, strict=True)))


def by_agent(actor: Actor, start: datetime, end: datetime) -> dict[str, Totals]:
    """From `start` up to `end`, which is not past. The dearest first. Makes any summary that is missing."""
    sees_all = actor.has(Role.AUDITOR)
    days = [day for day in finished_days(start.astimezone(UTC).date()) if midnight(day) >= start]
    column = "by_agent" if sees_all else "by_audience"
    stored = dict(UsageSummary.objects.filter(day__in=days).values_list("day", column))
    groups: list[_Group] = []
    for day in days:
        groups += stored[day] if day in stored else getattr(_summarize(day), column)
    for span in [(start, midnight(days[0])), (midnight(days[-1]) + DAY, end)] if days else [(start, end)]:
        turns, asked = _between(*span), access.visible_requests(actor).filter(run=OuterRef("run"))
        groups += _by_agent(turns) if sees_all else _by_audience(turns.filter(Exists(asked)))
    parts = defaultdict(list)
    for agent, _, sums in groups if sees_all else _seen_by(actor, groups):
        parts[agent].append(sums)
    found = {agent: total(own) for agent, own in parts.items()}
    return dict(sorted(found.items(), key=lambda item: (-item[1].nanodollars, -item[1].turns, item[0])))


def keep_up() -> None:
    summary_days.keep_up(UsageSummary.objects.exclude(renew_at__lt=clock.now()), _summarize)


def _summarize(day: date) -> UsageSummary:
    turns = _between(midnight(day), midnight(day) + DAY)
    summary = UsageSummary(day=day, by_agent=_by_agent(turns), by_audience=_by_audience(turns))
    if any(isinstance(who, str) for _, who, _ in summary.by_audience):
        summary.renew_at = clock.now() + DAY
    with transaction():
        UsageSummary.objects.bulk_create(
            [summary],
            update_conflicts=True,
            unique_fields=["day"],
            update_fields=["by_agent", "by_audience", "renew_at"],
        )
    return summary


def _between(start: datetime, end: datetime) -> QuerySet[Usage]:
    return Usage.objects.filter(at__gte=start, at__lt=end)


def _sums(turns: QuerySet[Usage], *by: str) -> list[tuple[Any, ...]]:
    found = turns.values_list(*by).annotate(**_SUMS)
    return [(*row[: len(by)], (*map(int, row[len(by) : -1]), round(row[-1] * 10**9))) for row in found]


def _by_agent(turns: QuerySet[Usage]) -> list[_Group]:
    return [[agent, [], list(sums)] for agent, sums in _sums(turns, "agent")]


def _by_audience(turns: QuerySet[Usage]) -> list[_Group]:
    runs = turns.values("run")
    # Read before the audiences, so that a run which ends in between is not taken with too few.
    active = set(Run.objects.filter(pk__in=runs, status__in=ACTIVE).values_list("pk", flat=True))
    audiences = _audiences(Q(run__in=runs))
    parts = defaultdict(list)
    for agent, run, sums in _sums(turns, "agent", "run"):
        parts[agent, str(run) if run in active else tuple(sorted(audiences[str(run)]))].append(sums)
    return [
        [agent, who if isinstance(who, str) else list(who), list(total(own))]
        for (agent, who), own in parts.items()
        if who
    ]


def _audiences(of_runs: Q) -> defaultdict[str, set[str]]:
    found = defaultdict(set)
    asked = Request.objects.filter(of_runs).exclude(shared_runs.ONLY_FOR_REQUESTER)
    for run, audience in asked.values_list("run", "audience"):
        found[str(run)].add(audience)
    return found


def _seen_by(actor: Actor, groups: list[_Group]) -> Iterable[_Group]:
    is_seen = cache(lambda audience: access.is_in_audience(actor, audience))
    open_runs = list({who for _, who, _ in groups if isinstance(who, str)})
    of_run: dict[str, set[str]] = {}
    for at in range(0, len(open_runs), _IDS_PER_QUERY):
        of_run |= _audiences(Q(run__in=open_runs[at : at + _IDS_PER_QUERY]))
    for agent, who, sums in groups:
        audiences = of_run.get(who, ()) if isinstance(who, str) else who
        if audiences and all(map(is_seen, audiences)):
            yield [agent, who, sums]
