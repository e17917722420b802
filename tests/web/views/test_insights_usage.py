import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.utils.html import strip_tags

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core.history import day_summaries, insights, usage
from hitl_console.core.models import Usage, UsageSummary
from hitl_console.core.requests import tightening
from tests.support.engine import do, refund
from tests.web.helpers import client_of

# Clocks in New York went forward on 11 March.
NOW = datetime(2040, 3, 14, 20, tzinfo=UTC)


@pytest.fixture
def store(engine, monkeypatch):
    run = engine.start("Hello.")
    Usage.objects.all().delete()
    monkeypatch.setattr(clock, "_read", lambda: NOW)

    def store(at=NOW, agent="support", tokens=(1000, 10), cost="0.25"):
        fields = {"input_tokens": tokens[0], "output_tokens": tokens[1], "cost": cost and Decimal(cost)}
        return Usage.objects.create(run=run, key=str(Usage.objects.count()), agent=agent, at=at, **fields)

    return store


def read(cast, name="audrey", **query):
    page = client_of(cast.user(name)).get("/insights/", query).text
    rows = page.partition('id="usage"')[2].partition("<tbody>")[2].partition("</tbody>")[0].split("</tr>")
    return [" ".join(strip_tags(row).split()) for row in rows[:-1]]


def test_a_turn_with_no_price_is_not_counted_as_free(cast, store):
    store()
    store(NOW - timedelta(days=3), cost=None)
    store(agent="sales", cost="1200")
    store(agent="local", tokens=(None, None), cost=None)
    store(NOW - timedelta(days=40), agent="old", cost="0.00042")
    support = "support 2 2,000 20 at least $0.25 1"
    assert read(cast) == [
        "sales 1 1,000 10 $1,200.00 0",
        support,
        "local 1 – – Unknown 1",
        "All agents 4 3,000 30 at least $1,200.25 2",
    ]
    assert "old 1 1,000 10 $0.00042 0" in read(cast, days=90)
    assert read(cast, agent="Support", tool="Billing.refund") == [support]


@pytest.mark.parametrize("zone", [UTC, ZoneInfo("America/New_York"), ZoneInfo("Asia/Kathmandu")], ids=str)
def test_the_sums_are_exact_in_any_time_zone(store, zone):
    chance, first = random.Random(1), NOW.astimezone(zone).date() - timedelta(days=6)
    start = datetime.combine(first, datetime.min.time(), zone).astimezone(UTC)
    moments = [start, start - timedelta(microseconds=1), *(NOW - timedelta(hours=4 * n) for n in range(55))]
    turns = [store(at, tokens=(chance.randrange(9999), 1), cost=f"{chance.random():.9f}") for at in moments]
    kept = [turn for turn in turns if turn.at >= start]
    for _ in ("makes the summaries", "reads them"):
        found = insights.gather(actor=SHELL, days=7, zone=zone).usage_by_agent["support"]
        assert (found.turns, found.input_tokens) == (len(kept), sum(turn.input_tokens for turn in kept))
        assert found.cost == sum(turn.cost for turn in kept)


def test_a_worker_summarizes_finished_days_and_drops_old_ones(cast, store):
    store(NOW - timedelta(days=1))
    UsageSummary.objects.create(day=NOW.date() - timedelta(days=93), by_agent=[], by_audience=[])
    day_summaries.keep_up()
    assert [summary.day.day for summary in UsageSummary.objects.all()] == [13]
    # The product never does this. It shows that yesterday's turn is not read again.
    Usage.objects.all().delete()
    assert read(cast) == ["support 1 1,000 10 $0.25 0"]


def test_an_operator_counts_the_runs_that_asked_only_their_teams(cast, engine):
    for amount, team in enumerate(("finance", "legal"), 1):
        engine.rule("route", f"args.amount == {amount}", team, tool="Shop.refund", team=team)

    def turns():
        found = [insights.gather(actor=cast.actor(name), days=7) for name in ("fay", "lee", "audrey")]
        return [usage.total(each.usage_by_agent.values()).turns for each in found]

    engine.start("Asks nobody.")
    question = engine.ask(do("AskUserTool.ask_user", question="Which?"), refund(1))
    engine.decide(question, "answer", by="rita", answer="The lamp")
    engine.decide(engine.request(question.run), by="fay")
    assert turns() == [3, 0, 4]
    shared, moved = engine.ask(refund(1), refund(2)), engine.ask(refund(1))
    assert turns() == [5, 0, 6]
    clock.offset += timedelta(days=2)
    assert turns() == [5, 0, 6]
    # Their day is summarized by now.
    engine.decide(shared, by="fay")
    tightening.reassign(actor=cast.actor("ada"), request_id=moved.pk, team="legal")
    assert turns() == [3, 1, 7]
    # Once those runs have ended, a worker settles their day.
    for request in (engine.request(shared.run), engine.request(moved.run)):
        engine.decide(request, by="lee")
    assert UsageSummary.objects.exclude(renew_at=None).count() == 1
    clock.offset += timedelta(days=2)
    assert turns() == [3, 2, 9]
    usage.keep_up()
    assert not UsageSummary.objects.exclude(renew_at=None).exists()
    assert turns() == [3, 2, 9]
