"""Lays out bar and line charts with one value for each day.

All coordinates are percentages, so a chart can fill any width without scaling its text.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

_DATE_LABELS = 4
# Puts a value into words.
_Label = Callable[[float], str]


@dataclass(frozen=True)
class Series:
    label: str
    colour: str  # a CSS class from admin.css
    values: Sequence[float | None]
    # For each day, words to show in place of the value, and whether it rests on too little to be trusted.
    captions: Sequence[str] = ()
    doubtful: Sequence[bool] = ()


class Chart:
    def __init__(
        self, days: list[date], series: list[Series], highest: float, steps: Sequence[float], label: _Label
    ) -> None:
        """The distance between grid lines is one of `steps`."""
        self.days, self.series, self.label = days, series, label
        self.step = next((step for step in steps if step * 4 >= highest), steps[-1])
        self.top = self.step * max(1, math.ceil(highest / self.step))
        self.bars: list[dict[str, Any]] = []
        self.lines: list[dict[str, Any]] = []
        self.dots: list[dict[str, Any]] = []

    @property
    def grid(self) -> list[tuple[float, str]]:
        levels = [self.step * line for line in range(round(self.top / self.step) + 1)]
        return [(self.y(level), self.label(level) if level else "0") for level in levels]

    @property
    def dates(self) -> list[tuple[float, date]]:
        every = math.ceil(len(self.days) / _DATE_LABELS)
        return [(self.x(index), self.days[index]) for index in range(len(self.days) - 1, -1, -every)]

    def x(self, index: float) -> float:
        return round((index + 0.5) * 100 / len(self.days), 2)

    def y(self, value: float) -> float:
        return round(100 - value * 100 / self.top, 2)

    def dot(self, series: Series, index: int, value: float) -> dict[str, Any]:
        caption = series.captions[index] if series.captions else self.label(value)
        return {
            "x": self.x(index),
            "y": self.y(value),
            "colour": series.colour,
            "tip": f"{self.days[index]:%b %d}, {series.label}: {caption}",
            "is_doubtful": bool(series.doubtful and series.doubtful[index]),
        }


def stacked_bars(days: list[date], series: list[Series]) -> Chart:
    totals = [sum(filter(None, day)) for day in zip(*(each.values for each in series), strict=True)]
    steps = [factor * 10**power for power in range(10) for factor in (1, 2, 5)]
    chart = Chart(days, series, max(totals, default=0), steps, "{:,.0f}".format)
    for index in range(len(days)):
        floor = 0.0
        for each in series:
            if value := each.values[index]:
                floor += value
                size = {"width": round(70 / len(days), 2), "height": round(value * 100 / chart.top, 2)}
                corner = {"x": chart.x(index - 0.35), "y": chart.y(floor)}
                chart.bars.append(chart.dot(each, index, value) | size | corner)
    return chart


def lines(
    days: list[date], series: list[Series], steps: Sequence[float], label: _Label, least_top: float = 0
) -> Chart:
    """Lay out a line chart. A day without a value leaves a gap in the line."""
    highest = max((value for each in series for value in each.values if value), default=0)
    chart = Chart(days, series, max(highest, least_top), steps, label)
    for each in series:
        dots = {at: chart.dot(each, at, value) for at, value in enumerate(each.values) if value is not None}
        chart.dots += dots.values()
        chart.lines += [{"start": dots[a], "end": dots[b]} for a, b in pairwise(dots) if b == a + 1]
    return chart
