"""The days for which Insights keeps summaries. They are in UTC."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import QuerySet

from hitl_console.base import clock
from hitl_console.base.db import transaction

DAY = timedelta(days=1)
# Insights' longest period, in any time zone.
_KEPT = 92 * DAY
# A row is committed a moment after its time was read.
_FINISHED_AFTER = timedelta(minutes=10)


def finished_days(first: date) -> list[date]:
    return [first + number * DAY for number in range(((clock.now() - _FINISHED_AFTER).date() - first).days)]


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def keep_up(usable: QuerySet[Any], summarize: Callable[[date], object]) -> None:
    """Summarize the newest day that has no usable summary, and delete those that are too old."""
    oldest = (clock.now() - _KEPT).date()
    if missing := set(finished_days(oldest)) - set(usable.values_list("day", flat=True)):
        summarize(max(missing))
    if (too_old := usable.model.objects.filter(day__lt=oldest)).exists():
        with transaction():
            too_old.delete()
