"""The manual's refund policy does what its words say."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core import access
from hitl_console.core.rules import spot_checks
from tests.support.stack import ROOT
from tests.web.helpers import ask, decide

pytestmark = pytest.mark.databases("sqlite")
BERLIN = ZoneInfo("Europe/Berlin")
TEAMS = {"ann": "acme", "gil": "globex", "lena": "leads"}
TUESDAY, SATURDAY, SUNDAY = 1, 5, 6


def go_to(weekday, hour, minute=0):
    today = clock.now().astimezone(BERLIN).date()
    day = today + timedelta(days=7 + weekday - today.weekday())
    clock.offset += datetime.combine(day, time(hour, minute), BERLIN) - clock.now()


@pytest.fixture
def refund(cast, tmp_path, monkeypatch):
    [rules] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/operate/policy.md").read_text(), re.S)
    (tmp_path / "rules.yaml").write_text(rules)
    for name, team in TEAMS.items():
        users.add_user(actor=SHELL, name=name, roles=["operator"], teams=[team])
    call_command("rules", "apply", str(tmp_path / "rules.yaml"))
    monkeypatch.setattr(spot_checks._chance, "random", lambda: 0.05)
    go_to(TUESDAY, 12)

    def call(amount, tenant="acme", customer="C-1"):
        context = {"tenant": tenant, "customer": customer} if tenant else {}
        return ask(cast, {"amount": amount}, tool="BillingTool", context=context)

    return call


def seen_by(cast, request):
    people = (*TEAMS, "fay", "olive")
    return [name for name in people if access.visible_requests(cast.actor(name)).filter(pk=request.pk)]


def test_each_tenants_requests_go_to_its_team_alone(cast, refund):
    for amount, status in ((50, "approved"), (50.01, "pending"), (1000, "pending"), (-1, "pending")):
        requests = [refund(amount, tenant) for tenant in ("acme", "globex", "initech")]
        assert [each.status for each in requests] == [status] * 3
        assert [seen_by(cast, each) for each in requests] == [["ann"], ["gil"], ["lena"]]
    assert (seen_by(cast, lost := refund(5, tenant=None)), lost.status) == ([], "pending")


def test_small_refunds_pass_up_to_500_a_day_for_a_customer_and_5000_an_hour(refund):
    assert [refund(50).automatic for _ in range(11)] == [True] * 10 + [False]
    others = [refund(50, "globex", f"C-{number // 10}").automatic for number in range(91)]
    assert others == [True] * 90 + [False]
    clock.offset += timedelta(minutes=61)
    assert [refund(50, customer=each).automatic for each in ("C-1", "C-2")] == [False, True]
    clock.offset += timedelta(hours=23)
    assert refund(50).automatic


def test_one_in_twenty_is_checked(cast, refund, monkeypatch):
    monkeypatch.setattr(spot_checks._chance, "random", iter(step / 20 for step in range(20)).__next__)
    [checked] = [request for amount in range(20) if (request := refund(amount)).is_pending]
    assert seen_by(cast, checked) == ["ann"]


def test_above_1000_a_lead_approves_and_then_two_in_finance(cast, refund):
    request = refund(1000.01, "globex")
    assert seen_by(cast, request) == ["lena"]
    assert seen_by(cast, decide(cast, request, by="lena")) == ["lena", "fay"]
    assert [decide(cast, request, by=name).status for name in ("fay", "finn")] == ["pending", "approved"]


def test_outside_office_hours_nothing_passes_by_itself(refund):
    hours = [(TUESDAY, 8, 59), (TUESDAY, 9), (TUESDAY, 16, 58), (TUESDAY, 17), (SATURDAY, 12), (SUNDAY, 12)]
    assert [go_to(*each) or refund(5).automatic for each in hours] == [False, True, True, False, False, False]
