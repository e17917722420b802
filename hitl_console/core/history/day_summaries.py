"""The approvals of a period as one compact array, which is what Insights counts.

Reading a million requests takes seconds. But what Insights needs of a request does not change once it is
decided and its edit is checked, so each finished day is read once and kept as a `DaySummary`. A summary has a
row for each approval and no totals: medians cannot be added up, and each viewer's day starts at another time.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from django.db.models import BigIntegerField, Case, Expression, Func, Q, QuerySet, Value, When
from numpy.typing import NDArray

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.db import transaction
from hitl_console.core import access
from hitl_console.core.history import query, summary_days, usage
from hitl_console.core.history.summary_days import DAY, finished_days, midnight
from hitl_console.core.models import DaySummary, Kind, Request, RequestStatus, Source

# These three define what is stored. If one changes, a migration must delete the summaries.
OUTCOMES = ("approved", "denied", "automatic", "expired", "cancelled", "pending", "answered")
_ROW = np.dtype(
    [
        ("call", "<u4"),  # a position in `calls`
        ("outcome", "u1"),  # a position in OUTCOMES
        ("edited", "u1"),  # 1 if someone changed its arguments
        ("date", "<i8"),  # when it was decided or, while it waits, asked: see `microseconds`
        ("taken", "<i8"),  # microseconds from asking to `date`
    ]
)
_AUDIENCE = np.dtype("<u4")  # a position in `audiences`
_OF_AGENTS = Q(kind=Kind.APPROVAL) & ~Q(source=Source.CHANGE)
_OUTCOME = Case(
    When(automatic=True, then=Value("automatic")),
    When(query.VOID, then=Value(RequestStatus.CANCELLED.value)),
    When(query.CHECKING, then=Value(RequestStatus.PENDING.value)),
    default="status",
)
_IDS_PER_QUERY = 500


class Approvals(NamedTuple):
    calls: list[tuple[str, str, str]]  # agent, tool and activity
    rows: NDArray[np.void]


def microseconds(moment: datetime) -> int:
    """Since 1970."""
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def approvals_between(actor: Actor, start: datetime, end: datetime) -> Approvals:
    """The approvals in the actor's History from `start` up to `end`. Makes any summary that is missing."""
    approvals = access.history_requests(actor).filter(_OF_AGENTS)
    sees_all = actor.has(Role.AUDITOR)
    first = start.astimezone(UTC).date()
    days = finished_days(first)
    summaries = DaySummary.objects.filter(day__gte=first)
    usable = (
        summaries.defer("audiences", "audience_of_row") if sees_all else summaries.exclude(audiences=None)
    )
    stored = {each.day: each for each in usable}
    is_seen = cache(partial(access.is_in_audience, actor))
    parts, unsettled = [], []
    for day in days:
        summary = stored.get(day)
        if summary is None or summary.decided != _decided_on(day).count():
            summary = _summarize(day)
        part = Approvals(list(map(tuple, summary.calls)), np.frombuffer(summary.rows, _ROW))
        if not sees_all:
            assert summary.audience_of_row is not None
            seen = np.fromiter(map(is_seen, summary.audiences), bool)
            part = _only(part, seen[np.frombuffer(summary.audience_of_row, _AUDIENCE)])
        parts.append(part)
        unsettled += summary.unsettled
    for at in range(0, len(unsettled), _IDS_PER_QUERY):
        parts.append(_pack(_read(approvals.filter(pk__in=unsettled[at : at + _IDS_PER_QUERY]))))
    # In one statement, so that a request which is decided meanwhile is counted once.
    recent = _read(approvals.filter(decided_at__gte=midnight(first + len(days) * DAY)))
    pending = approvals.filter(status=RequestStatus.PENDING, created_at__gte=start)
    # `_OUTCOME` joins the actions, and for this many requests PostgreSQL would read every one.
    waiting = _read(pending, outcome=Value(RequestStatus.PENDING.value))
    parts.append(_pack(recent.union(waiting, all=True)))
    calls, rows = _join(parts)
    return Approvals(
        calls, rows.compress((rows["date"] >= microseconds(start)) & (rows["date"] < microseconds(end)))
    )


def keep_up() -> None:
    """Summarize the newest day that lacks a summary, so that no viewer has to wait for that."""
    summary_days.keep_up(DaySummary.objects.exclude(audiences=None), _summarize)
    usage.keep_up()


def _decided_on(day: date) -> QuerySet[Request]:
    return Request.objects.filter(decided_at__gte=midnight(day), decided_at__lt=midnight(day + DAY))


def _summarize(day: date) -> DaySummary:
    # Counted first: if a decision is committed during the reading, the summary will be made again.
    decided = _decided_on(day).count()
    unsettled_id = Case(When(stale=True, then="pk"))
    approvals = _decided_on(day).filter(_OF_AGENTS)
    found = list(_read(approvals, "audience", unsettled_id)) if decided else []
    settled = [row for row in found if row[-1] is None]
    calls, rows = _pack(row[:-2] for row in settled)
    unsettled = [str(row[-1]) for row in found if row[-1] is not None]
    summary = DaySummary(day=day, decided=decided, calls=calls, rows=rows.tobytes(), unsettled=unsettled)
    audiences: dict[str, int] = {}
    positions = (audiences.setdefault(row[-2], len(audiences)) for row in settled)
    summary.audience_of_row = np.fromiter(positions, _AUDIENCE).tobytes()
    summary.audiences = list(audiences)
    with transaction():
        DaySummary.objects.bulk_create(
            [summary],
            update_conflicts=True,
            unique_fields=["day"],
            update_fields=["decided", "calls", "rows", "unsettled", "audiences", "audience_of_row"],
        )
    return summary


def _read(approvals: QuerySet[Request], *more: Any, outcome: Expression = _OUTCOME) -> QuerySet[Request, Any]:
    return approvals.values_list(
        *("agent", "tool", "activity", outcome, "version"),
        *(_Microseconds("created_at"), _Microseconds("decided_at"), *more),
    )


def _pack(found: Iterable[Any]) -> Approvals:
    calls: dict[tuple[str, str, str], int] = {}

    def rows() -> Iterator[tuple[int, ...]]:
        for agent, tool, activity, outcome, version, asked, decided in found:
            call, listed = calls.setdefault((agent, tool, activity), len(calls)), decided or asked
            yield call, OUTCOMES.index(outcome), version > 1, listed, listed - asked

    packed = np.fromiter(rows(), _ROW)
    return Approvals(list(calls), packed)


def _only(approvals: Approvals, kept: NDArray[np.bool_]) -> Approvals:
    """Without the other rows, and without the names of their calls."""
    rows = approvals.rows.compress(kept)
    used, rows["call"] = np.unique(rows["call"], return_inverse=True)
    return Approvals([approvals.calls[position] for position in used], rows)


def _join(parts: list[Approvals]) -> Approvals:
    calls: dict[tuple[str, str, str], int] = {}
    renumbered = [
        np.array([calls.setdefault(call, len(calls)) for call in part.calls], dtype=int)[part.rows["call"]]
        for part in parts
    ]
    rows = np.frombuffer(bytearray().join(part.rows.data for part in parts), _ROW)
    rows["call"] = np.concatenate(renumbered)
    return Approvals(list(calls), rows)


class _Microseconds(Func):
    """`microseconds` in the database. Making a `datetime` of each value takes longer than all the rest."""

    output_field = BigIntegerField()
    template = "(EXTRACT(EPOCH FROM %(expressions)s) * 1000000)::bigint"

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        # A time is stored as text, which ends with six digits of a second unless they are all 0.
        seconds = "strftime('%%%%s', substr(%(expressions)s, 1, 19))"
        return self.as_sql(
            compiler, connection, template=f"({seconds} * 1000000 + substr(%(expressions)s, 21))"
        )
