"""The Insights page: charts of how many requests arrive and how people decide them."""

from datetime import UTC, date
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import invalid_field
from hitl_console.core.history import insights, query
from hitl_console.web.decorators import page
from hitl_console.web.forms.rules import trial_address
from hitl_console.web.rendering import charts
from hitl_console.web.rendering.charts import Series
from hitl_console.web.rendering.labels import duration
from hitl_console.web.zones import find_zone

_PERIODS = ("7", "30", "90")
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
    context = {
        "periods": _PERIODS,
        "period": period,
        "only": only,
        "zone": str(zone),
        "total": found.total,
        "days": [
            (day, tally, tally.outcomes.most_common(), _in_history(day, day, str(zone), only))
            for day, tally in found.by_day.items()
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
    }
    return render(request, "admin/insights.html", context)


def _in_history(since: date, until: date, zone: str, only: tuple[str, str] | None) -> str:
    """The address at which History lists exactly the requests that a figure counts."""
    filters = {"type": "approval", "since": since.isoformat(), "until": until.isoformat(), "zone": zone}
    if only:
        agent, tool = only
        filters |= {"agent": agent, "tool": query.exactly(tool)}
    return f"{reverse('history')}?{urlencode(filters)}"
