import re
from datetime import UTC, date, datetime, timedelta
from html import unescape
from itertools import count

import pytest
from django.utils.html import strip_tags

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.core import overdue, rules
from hitl_console.core.history import insights
from hitl_console.core.models import Rule
from hitl_console.core.requests import closing
from tests.web.helpers import ask, client_of, decide, table_of
from tests.web.visiting import words


@pytest.fixture
def time(monkeypatch):
    class Time:
        now = datetime(2040, 3, 10, 9, tzinfo=UTC)

    # Models hold `clock.now` itself as a default, so the clock is stopped one level down.
    monkeypatch.setattr(clock, "_read", lambda: Time.now)
    return Time


def decide_after(cast, time, seconds, request, *action, **extras):
    time.now += timedelta(seconds=seconds)
    decide(cast, request, *action, **extras)


def test_rates_and_times_count_only_what_people_decided(cast, time):
    ask(cast, tool="TooOld")
    time.now += timedelta(days=7)
    for seconds in range(1, 21):
        decide_after(cast, time, seconds * 10, ask(cast), "deny" if seconds <= 5 else "approve")
    time.now += timedelta(days=1)
    ask(cast, tool="Hotel")
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("all", "allow"))
    ask(cast)

    found = insights.gather(actor=SHELL, days=7)
    assert list(found.by_tool) == [("support", "Billing.refund"), ("support", "Hotel.refund")]
    assert found.total.outcomes == {"approved": 15, "denied": 5, "pending": 1, "automatic": 1}
    assert (found.total.approval_rate, found.total.median, found.total.p95) == (0.75, 105, 190)
    assert [tally.volume for tally in found.by_day.values()] == [0, 0, 0, 0, 0, 20, 2]
    assert found.by_day[date(2040, 3, 18)].median is None
    assert insights.gather(actor=SHELL, days=7, only=("support", "Hotel.refund")).total.volume == 1

    page = client_of(cast.user("audrey")).get("/insights/", {"days": 7}).text
    assert set(re.findall(r"<title>(Mar .*?)</title>", page)) == {
        *("Mar 17, Approved: 15", "Mar 17, Denied: 5", "Mar 18, Waiting: 1", "Mar 18, Decided by rule: 1"),
        *("Mar 17, Approved: 75%", "Mar 17, Median: 1m 45s", "Mar 17, 95th percentile: 3m 10s"),
        "Mar 17, Denied or edited: 5 of 20",
    }
    assert re.search(r'<rect class="green" x="[\d.]+%" y="25.0%" width="10.0%" height="75.0%"', page)


def test_a_suggested_rule_is_one_click_from_its_trial(cast):
    for amount in range(1, 32):
        decide(cast, ask(cast, {"amount": amount}), "approve" if amount < 31 else "deny")
    sentence = "People approved all 30 calls of Billing.refund with amount up to 30 unchanged."
    admin = client_of(cast.user("ada"))
    page = admin.get("/insights/")
    assert sentence in words(page)
    assert "up to 465 in total in 24 hours, and still send 5%" in words(page)
    tried = admin.get(unescape(re.search(r'href="([^"]*)">Try this rule', page.text)[1]))
    assert "args.amount <= 30" in words(tried)
    assert 'value="465"' in tried.text
    assert re.search(r"<dt>Would approve</dt>\s*<dd>", tried.text)
    assert not Rule.objects.exists()

    read = words(client_of(cast.user("audrey")).get("/insights/"))
    assert sentence in read
    assert "Try this rule" not in read
    assert "People approved all" not in words(client_of(cast.user("olive")).get("/insights/"))
    rule = rules.create_rule(actor=SHELL, spec=rules.RuleSpec("Old", "allow", tool="Billing", enabled=False))
    page = admin.get("/insights/").text
    assert f'href="/rules/{rule.pk}/">Open the rule' in page
    assert "Try this rule" not in page


def test_each_rules_spot_checks_are_counted_and_lead_to_their_requests(cast, time):
    for name, tool in (("Small", "Billing"), ("Idle", "Hotel"), ("Of legal", "Files")):
        rules.create_rule(actor=SHELL, spec=rules.RuleSpec(name, "allow", tool=tool, spot_check=1))
    amounts = count(1)

    def drawn(summary, team="finance", tool="Billing", **terms):
        return ask(cast, {"amount": next(amounts)}, summary=summary, tool=tool, terms={"team": team, **terms})

    for _ in range(4):
        decide(cast, drawn("Agreed"), by="fay")
    decide(cast, drawn("Denied"), "deny", by="fay")
    decide(cast, drawn("Edited"), by="fay", arguments={"amount": 0})
    decide(cast, drawn("Theirs", "legal"), "deny", by="lee")
    drawn("Theirs", "legal", "Files")
    drawn("Waits")
    drawn("Expired", expires_in=timedelta(seconds=5))
    with transaction():
        closing.cancel(drawn("Withdrawn"), SHELL, "Not needed.")
    time.now += timedelta(seconds=10)
    overdue.settle_all()

    def figures(name):
        viewer = client_of(cast.user(name))
        section = viewer.get("/insights/").text.split('id="spot-checks"')[1].split("</section>")[0]
        rows = [" ".join(strip_tags(row).split()) for row in section.split("<tr>")[2:]]
        links = re.findall(r'href="(/history/[^"]*)"', section.split("<tr>")[2])
        listed = [table_of(viewer.get(unescape(link))) for link in links]
        return [row.partition(" These")[0] for row in rows], [
            sorted(row[0].split()[0] for row in each) for each in listed
        ]

    others = [["Agreed"] * 4, ["Expired", "Withdrawn"], ["Waits"]]
    assert figures("fay") == (["Small 2 of 6 (33%) 4 2 1"], [["Denied", "Edited"], *others])
    assert figures("audrey") == (
        ["Small 3 of 7 (43%) 4 2 1", "Idle – 0 0 0", "Of legal – 0 0 1"],
        [["Denied", "Edited", "Theirs"], *others],
    )
    for bad in ({"check": "maybe"}, {"drawn_by": "x"}, {"drawn_by": 2**70}):
        assert client_of(cast.user("fay")).get("/history/", bad).status_code == 422


@pytest.mark.parametrize(
    ("zone", "day"),
    [("Asia/Tokyo", "Mar 12"), ("Asia/Calcutta", "Mar 12"), ("America/Lima", "Mar 11"), ("../x", "Mar 11")],
)
def test_a_decision_is_on_the_same_day_as_in_history(cast, time, zone, day):
    # Asked on 10 March, and decided on 11 March at 20:00 UTC.
    decide_after(cast, time, 35 * 3600, ask(cast, summary="Refund the lamp"))
    auditor = client_of(cast.user("audrey"))
    auditor.cookies["hitl_zone"] = zone
    [(link, shown)] = re.findall(r'href="(/history/\?[^"]*)">(Mar .*?)<', auditor.get("/insights/").text)
    assert shown == day
    assert "Refund the lamp" in auditor.get(unescape(link)).text
