"""The Insights page: charts of how many requests arrive and how people decide them."""

from datetime import UTC, date
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import invalid_field
from hitl_console.core.history import corrections, insights, query, usage
from hitl_console.web.decorators import page
from hitl_console.web.forms.rules import trial_address
from hitl_console.web.rendering import charts
from hitl_console.web.rendering.charts import Series
from hitl_console.web.rendering.labels import duration
from hitl_console.web.zones import find_zone

# For each period, how many days make a column in the table of corrections.
_PERIODS = {"7": 1, "30": 5, "90": 15}
_OUTCOMES = [
    ("Approved", "green", ["approved"]),
    ("Denied", "red", ["denied"]),
    ("Decided by rule", "blue", ["automatic"]),
    ("Expired or cancelled", "amber", ["expired", "cancelled"]),
    ("Waiting", "grey", ["pending"]),
]
_TIME_STEPS = [size * amount for size in (1, 60, 3600) for amount in (1, 2, 5, 15, 30)][:-2] + [
    3600 * hours for hours in (12, 24, 72, 240, 720)
]


@page(Role.OPERATOR, Role.AUDITOR)
def show(request: HttpRequest, actor: Actor) -> HttpResponse:
    period = request.GET.get("days", "30")
    if period not in _PERIODS:
        raise invalid_field("days", "The period must be 7, 30 or 90 days.")
    only = (request.GET.get("agent", ""), request.GET["tool"]) if "tool" in request.GET else None
    # insights.js sets this cookie.
    zone = find_zone(request.COOKIES.get("hitl_zone", "")) or UTC
    found = insights.gather(actor=actor, days=int(period), only=only, zone=zone)
    days, tallies = list(found.by_day), list(found.by_day.values())
    volume = [
        Series(label, colour, [sum(tally.outcomes[name] for name in names) for tally in tallies])
        for label, colour, names in _OUTCOMES
    ]
    rate = [Series("Approved", "green", [tally.approval_rate for tally in tallies])]
    times = [
        Series("Median", "blue", [tally.median for tally in tallies]),
        Series("95th percentile", "amber dashed", [tally.p95 for tally in tallies]),
    ]
    tools = [
        (*name, tally, _in_history(days[0], days[-1], str(zone), name))
        for name, tally in found.by_tool.items()
    ]
    used: list[tuple[str | None, usage.Totals]] = [*found.usage_by_agent.items()]
    if len(used) > 1:
        used.append((None, usage.total(found.usage_by_agent.values())))
    context = {
        "usage": used,
        "periods": _PERIODS,
        "period": period,
        "only": only,
        "zone": str(zone),
        "total": found.total,
        "days": [
            (day, tally, tally.outcomes.most_common(), share, _in_history(day, day, str(zone), only))
            for day, tally, share in zip(days, tallies, found.corrections_by_day, strict=True)
            if tally.volume
        ],
        "tools": tools,
        "busiest": tools[0][2].volume if tools else 0,
        "checks": [
            (each, f"{_in_history(days[0], days[-1], str(zone), only)}&drawn_by={each.rule.pk}&check=")
            for each in found.checks
        ],
        "suggestions": [(each, trial_address(each.spec)) for each in found.suggestions],
        "volume": charts.stacked_bars(days, volume),
        "rate": charts.lines(days, rate, [0.25], "{:.0%}".format, least_top=1),
        "times": charts.lines(days, times, _TIME_STEPS, duration),
        **_corrections(found, _PERIODS[period], str(zone)),
    }
    return render(request, "admin/insights.html", context)


def _corrections(found: insights.Insights, width: int, zone: str) -> dict[str, Any]:
    days, daily = list(found.by_day), found.corrections_by_day
    spans = [slice(start, start + width) for start in range(0, len(days), width)]
    columns = [*((_name_of(days[span]), span) for span in spans), (f"All {len(days)} days", slice(None))]

    def cell(name: tuple[str, str], span: slice) -> tuple[corrections.Corrections, str]:
        listed = _in_history(days[span][0], days[span][-1], zone, name)
        return corrections.total(found.corrections_by_tool[name][span]), listed

    rate = Series(
        "Denied or edited",
        "red",
        [day.corrected / day.decided if day.decided else None for day in daily],
        captions=[f"{day.corrected:,} of {day.decided:,}" for day in daily],
        doubtful=[day.is_few for day in daily],
    )
    return {
        "corrections": corrections.total(daily),
        "correction_rate": charts.lines(days, [rate], [0.01, 0.02, 0.05, 0.1, 0.25], "{:.0%}".format),
        "correction_columns": [label for label, _ in columns],
        "correction_rows": [
            (*name, [(label, *cell(name, span)) for label, span in columns])
            for name in found.corrections_by_tool
        ],
        "few": corrections.FEW,
    }


def _name_of(days: list[date]) -> str:
    first, last = (f"{day:%b} {day.day}" for day in (days[0], days[-1]))
    if first == last:
        return first
    return f"{first}–{days[-1].day if days[0].month == days[-1].month else last}"


def _in_history(since: date, until: date, zone: str, only: tuple[str, str] | None) -> str:
    """The address at which History lists exactly the requests that a figure counts."""
    filters = {"type": "approval", "since": since.isoformat(), "until": until.isoformat(), "zone": zone}
    if only:
        agent, tool = only
        filters |= {"agent": agent, "tool": query.exactly(tool)}
    return f"{reverse('history')}?{urlencode(filters)}"
