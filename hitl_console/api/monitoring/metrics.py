"""Prometheus metrics. They are read from the database, so every web process reports the same values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from django.db.models import Count, Min, QuerySet
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hitl_console.base import clock
from hitl_console.core import pausing
from hitl_console.core.models import ACTIVE, Request, RequestStatus, Risk, Run, RunStatus
from hitl_console.core.runs import catalogue
from hitl_console.notifications.models import Delivery, DeliveryState, Destination

_BY_PEOPLE = (RequestStatus.APPROVED, RequestStatus.DENIED, RequestStatus.ANSWERED)


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        now = clock.now()
        yield from _pending_metrics(now)
        yield from _decision_metrics(now)
        yield from _run_metrics(now)
        yield _delivery_metric()


def _pending_metrics(now: datetime) -> Iterator[Metric]:
    pending = Request.objects.filter(status=RequestStatus.PENDING)
    by_risk = _counts(pending, "risk", Risk.values)
    yield _labelled_gauge("hitl_requests_pending", "Requests that wait for a person.", "risk", by_risk)
    age = _age(now, pending, "created_at")
    yield GaugeMetricFamily("hitl_oldest_wait_seconds", "Age of the oldest pending request.", age)


def _decision_metrics(now: datetime) -> Iterator[Metric]:
    decided = Request.objects.filter(decided_at__gt=now - timedelta(hours=1), automatic=False)
    times = decided.values_list("status", "created_at", "decided_at")
    # Filter by status in Python. In SQL, the planner might use the status index and read every decided
    # request.
    waits = sorted(
        (end - start).total_seconds() for status, start, end in times if end and status in _BY_PEOPLE
    )
    yield GaugeMetricFamily(
        "hitl_decisions_last_hour", "Requests that people decided in that time.", len(waits)
    )
    for name, share in (("median", 0.5), ("p95", 0.95)):
        yield GaugeMetricFamily(
            f"hitl_time_to_decide_{name}_seconds",
            "From asking to deciding, over the last hour's decisions by people.",
            waits[math.ceil(share * len(waits)) - 1] if waits else math.nan,
        )


def _run_metrics(now: datetime) -> Iterator[Metric]:
    by_status = _counts(Run.objects.filter(status__in=ACTIVE), "status", ACTIVE)
    yield _labelled_gauge("hitl_runs", "Runs that have not ended.", "status", by_status)
    due = Run.objects.filter(status=RunStatus.QUEUED, is_behind=False, due_at__lte=now)
    delay = _age(now, due.exclude(agent__in=pausing.paused_agents()), "due_at")
    yield GaugeMetricFamily(
        "hitl_queue_delay_seconds", "The longest that a run now waits for a worker.", delay
    )
    yield GaugeMetricFamily("hitl_workers", "Workers that are alive.", catalogue.live_workers().count())


def _delivery_metric() -> Metric:
    # Filtering by destination lets the query use the index, and so skip deliveries that were sent.
    deliveries = Delivery.objects.filter(destination__in=Destination.objects.all())
    pending = deliveries.filter(state=DeliveryState.PENDING)
    by_state = {
        "waiting": pending.filter(error="").count(),
        "retrying": pending.exclude(error="").count(),
        "failed": deliveries.filter(state=DeliveryState.FAILED).count(),
    }
    return _labelled_gauge(
        "hitl_deliveries", "Messages and webhooks that have not arrived.", "state", by_state
    )


def _counts(rows: QuerySet[Request] | QuerySet[Run], field: str, values: Sequence[str]) -> dict[str, int]:
    return dict.fromkeys(map(str, values), 0) | dict(rows.values_list(field).annotate(count=Count("*")))


def _age(now: datetime, rows: QuerySet[Request] | QuerySet[Run], field: str) -> float:
    return (now - (rows.aggregate(oldest=Min(field))["oldest"] or now)).total_seconds()


def _labelled_gauge(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
