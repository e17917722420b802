"""Insights reads summaries of past days, and must give the figures that the requests themselves give."""

import math
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import product
from statistics import median
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.errors import Problem
from hitl_console.core import access, rules
from hitl_console.core.history import day_summaries, insights, query
from hitl_console.core.models import Action, DaySummary, Request
from hitl_console.core.models.requests import audience_of
from hitl_console.core.outside import claims
from tests.web.helpers import decide
from tests.web.visiting import ask

# Clocks in New York went forward on 11 March.
NOW = datetime(2040, 3, 14, 20, tzinfo=UTC)


@pytest.fixture
def store(cast, monkeypatch):
    monkeypatch.setattr(clock, "_read", lambda: NOW)
    model = Request.objects.filter(pk=ask(cast).pk).values().get()
    Request.objects.all().delete()

    def store(at, taken=timedelta(seconds=5), status="approved", **fields):
        times = {"created_at": at} if status == "pending" else {"created_at": at - taken, "decided_at": at}
        request = Request.objects.create(**model | {"id": uuid4(), "status": status} | times | fields)
        if status == "approved":
            Action.objects.create(request=request)
        return request

    return store


def counted_by_hand(requests):
    outcomes = Counter("automatic" if each.automatic else each.status for each in requests)
    by_people = [each for each in requests if each.status in ("approved", "denied") and not each.automatic]
    seconds = sorted(max(0, (each.decided_at - each.created_at).total_seconds()) for each in by_people)
    times = (median(seconds), seconds[math.ceil(len(seconds) * 0.95) - 1]) if seconds else (None, None)
    return insights.Tally(outcomes, *times)


def outcomes(actor=SHELL):
    return insights.gather(actor=actor, days=7).total.outcomes


@pytest.mark.parametrize("zone", [UTC, ZoneInfo("America/New_York"), ZoneInfo("Asia/Kathmandu")], ids=str)
def test_the_figures_are_exact_in_any_time_zone(store, zone):
    chance = random.Random(1)
    midnight = datetime(2040, 3, 12, tzinfo=zone).astimezone(UTC)
    moments = [midnight, midnight - timedelta(microseconds=1)]
    moments += [NOW - chance.random() * timedelta(days=9) for _ in range(150)]
    for at in moments:
        status = chance.choice(["approved", "approved", "denied", "expired", "cancelled", "pending"])
        tool, activity = chance.choice([("Shop", "refund"), ("Shop.refund", ""), ("Hotel", "book")])
        automatic = status == "approved" and chance.random() < 0.2
        taken = timedelta(seconds=chance.uniform(-5, 100))
        store(at, taken, status, agent="a", tool=tool, activity=activity, automatic=automatic)
    store(midnight, status="answered", kind="question")

    def day_of(request):
        return (request.decided_at or request.created_at).astimezone(zone).date()

    first = NOW.astimezone(zone).date() - timedelta(days=6)
    listed = [each for each in Request.objects.filter(kind="approval") if day_of(each) >= first]
    by_tool = {
        ("a", name): [r for r in listed if r.call_name == name] for name in ("Shop.refund", "Hotel.book")
    }
    # The first of these makes the summaries, and the others read them.
    for only, shown in [(None, listed), (None, listed), *by_tool.items(), (("a", "Unknown"), [])]:
        found = insights.gather(actor=SHELL, days=7, zone=zone, only=only)
        assert found.total == counted_by_hand(shown)
        assert found.by_tool == {name: counted_by_hand(own) for name, own in by_tool.items()}
        days = [first + timedelta(days=number) for number in range(7)]
        assert found.by_day == {day: counted_by_hand([r for r in shown if day_of(r) == day]) for day in days}


def test_what_changes_after_a_day_was_summarized_is_counted_as_it_is_now(store):
    earlier = NOW - timedelta(days=2)
    waiting = store(earlier, status="pending")
    passed, failed = (store(earlier, stale=True, version=2) for _ in range(2))
    assert outcomes() == {"pending": 3}
    Request.objects.filter(pk=waiting.pk).update(status="denied", decided_at=NOW)
    Request.objects.filter(pk=passed.pk).update(stale=False)
    Action.objects.filter(pk=failed.pk).update(status="skipped")
    assert outcomes() == {"denied": 1, "approved": 1, "cancelled": 1}
    store(earlier, status="expired")  # By a process whose clock is behind.
    assert outcomes() == {"denied": 1, "approved": 1, "cancelled": 1, "expired": 1}


def test_a_worker_summarizes_finished_days_and_drops_old_ones(store):
    store(NOW)
    store(NOW - timedelta(days=1))
    DaySummary.objects.create(
        day=NOW.date() - timedelta(days=93), decided=0, calls=[], rows=b"", unsettled=[]
    )
    day_summaries.keep_up()
    day_summaries.keep_up()
    assert dict(DaySummary.objects.values_list("day__day", "decided")) == {13: 1, 12: 0}
    # The product never does this. It shows that yesterday's request is not read again.
    Request.objects.update(status="denied")
    assert outcomes() == {"approved": 1, "denied": 1}


def test_an_operator_counts_each_request_of_their_teams_once(store, cast):
    chance, names = random.Random(2), ["finance", "legal", "fin", 'a "b"\\', "100%", "(admins)", ""]
    for _ in range(150):
        audience = audience_of(chance.sample(names, chance.choice([1, 1, 2, 3])))
        at, status = (
            NOW - chance.random() * timedelta(days=4),
            chance.choice(["denied", "expired", "pending"]),
        )
        store(
            at, timedelta(seconds=chance.randrange(99)), status, audience=audience, tool=chance.choice("ABC")
        )
    for teams in ([], ["finance"], ["finance", "legal"], names[3:5]):
        actor = replace(cast.actor("olive"), teams=frozenset(teams))
        seen = set(access.visible_requests(actor))
        assert 0 < len(seen) < 150
        assert insights.gather(actor=actor, days=7).total == counted_by_hand(seen)
        assert set(query.matching(actor, query.DecisionFilter()).rows) == seen


def test_a_summary_of_an_older_release_serves_admins_until_it_is_made_anew(store, cast):
    for days, team in product((1, 2), ("finance", "legal")):
        store(NOW - timedelta(days=days), status="denied", audience=team)
    outcomes()
    DaySummary.objects.update(audiences=None, audience_of_row=None)
    assert outcomes() == {"denied": 4}
    assert not DaySummary.objects.exclude(audiences=None).exists()
    day_summaries.keep_up()
    assert set(DaySummary.objects.exclude(audiences=None).get().audiences) == {"finance", "legal"}
    assert outcomes(cast.actor("fay")) == {"denied": 2}


def test_an_approval_that_a_later_rule_takes_to_another_team_leaves_the_summary(store, cast, monkeypatch):
    request = decide(cast, ask(cast))
    monkeypatch.setattr(clock, "_read", lambda: NOW + timedelta(days=2))
    assert outcomes(cast.actor("lee")) == {"approved": 1}
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("Finance", "require", team="finance"))
    with suppress(Problem):
        claims.start(actor=cast.actor("rita"), request_id=request.pk)
    assert Request.objects.get().audience == "finance"
    assert (outcomes(cast.actor("lee")), outcomes(cast.actor("fay"))) == ({}, {"approved": 1})
