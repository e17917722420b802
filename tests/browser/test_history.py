import json
from datetime import UTC, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from hitl_console.audit import sealing
from hitl_console.base import clock
from hitl_console.core.models import Request, Rule
from tests.web.helpers import ask, decide, tables_holding

pytestmark = pytest.mark.long


def export(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export JSON Lines").click()
    return [json.loads(line) for line in Path(download.value.path()).read_text().splitlines()]


def test_an_auditor_finds_a_decision_and_exports_what_the_form_says(cast, bare_stack, sign_in):
    bare_stack.start_web()
    lamp = ask(cast, {"order": "A-1"}, summary="Refund the lamp", terms={"min_approvals": 2})
    for name in ("olive", "oscar"):
        decide(cast, lamp, by=name)
    for _ in range(50):
        ask(cast, {"order": "A-2", "count": 1}, summary="Refund a chair")
    # Fourteen hours ahead of UTC.
    page = sign_in("audrey", timezone_id="Pacific/Kiritimati")
    rows = page.locator("tbody tr")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("51 requests")).to_be_visible()
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(1)
    for voter in ("olive", "oscar"):
        expect(rows).to_contain_text(f"{voter} approved")
    page.get_by_role("link", name="Newer").click()
    expect(rows).to_have_count(50)

    page.get_by_label("From").fill("2020-01-01")
    page.get_by_label("Search").fill("A-1")
    assert [row["summary"] for row in export(page)] == ["Refund the lamp"]
    page.get_by_label("Search").press("Enter")
    page.wait_for_url("**/history/?search=A-1&since=2020-01-01&zone=Pacific%2FKiritimati")
    expect(rows).to_have_count(1)

    page.get_by_role("link", name="Event log").click()
    page.get_by_label("Outcome").select_option("Approved")
    assert [event["kind"] for event in export(page)] == ["request.approved"]
    page.get_by_label("To", exact=True).fill("2019-01-01")
    page.get_by_role("button", name="Export CSV").click()
    expect(page.get_by_text("This is before the From date.")).to_be_visible()
    expect(page.get_by_text("Nothing is listed until the filters are corrected.")).to_be_visible()
    expect(page.get_by_label("Search")).to_have_value("A-1")


def test_the_button_verifies_the_log_without_leaving_the_page(cast, bare_stack, sign_in):
    bare_stack.start_web()
    ask(cast)
    page = sign_in("audrey")
    page.goto("/history/")
    page.get_by_label("Search").fill("half typed")
    status = page.locator("#verification")
    expect(status).to_contain_text("has not been verified yet")
    page.get_by_role("button", name="Verify now").click()
    expect(status).to_contain_text(f"by audrey: {sealing.events().count()} entries intact.")
    sealing.events().filter(kind="request.created").update(payload="{}")
    page.get_by_role("button", name="Verify now").click()
    expect(status).to_contain_text("The log is broken.")
    expect(page.get_by_label("Search")).to_have_value("half typed")


def test_insights_and_history_show_a_decision_on_the_viewers_day(cast, bare_stack, sign_in):
    bare_stack.start_web()
    decide(cast, ask(cast))
    evening = (clock.now().astimezone(UTC) - timedelta(days=3)).replace(hour=20)
    Request.objects.update(created_at=evening - timedelta(days=1), decided_at=evening)
    local = evening.astimezone(ZoneInfo("Asia/Tokyo"))
    day = f"{local:%b} {local.day}"
    page = sign_in("audrey", timezone_id="Asia/Tokyo", locale="en-US")
    page.get_by_role("link", name="Insights").click()
    expect(page.get_by_text("Days are in Asia/Tokyo time.")).to_be_visible()
    page.get_by_text("Figures by day", exact=True).click()
    page.get_by_role("link", name=day, exact=True).click()
    expect(page.locator("tbody time")).to_contain_text(f"{day}, ")


def test_an_admin_erases_a_whole_conversation(cast, engine, bare_stack, sign_in):
    bare_stack.start_web()
    first = engine.start("Hello.", input="I am Zofia", context={"customer": "Zofia"})
    engine.start("Goodbye.", input="Zofia again", conversation_id=first.conversation_id)
    page = sign_in("ada")
    page.goto(f"/runs/{first.pk}/")
    page.get_by_role("link", name="Erase…").click()
    page.get_by_role("link", name="Erase the whole conversation…").click()
    expect(page.get_by_role("list", name="Its runs").get_by_role("listitem")).to_have_text(
        ["I am Zofia", "Zofia again"]
    )
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_text("erased, from 2 runs")).to_be_visible()
    assert tables_holding("Zofia") == set()


def test_an_admin_saves_a_suggested_rule_and_an_operator_follows_its_spot_checks(cast, bare_stack, sign_in):
    bare_stack.start_web()
    for amount in range(1, 31):
        decide(cast, ask(cast, {"amount": amount}, terms={"team": "finance"}), by="fay")
    page = sign_in("ada")
    page.get_by_role("link", name="Insights").click()
    page.get_by_role("link", name="Try this rule").click()
    expect(page.locator("#trial")).to_contain_text("30")
    page.get_by_label("Spot check").fill("100%")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("up to 30” is in force")).to_be_visible()
    assert Rule.objects.get().limits == [{"sum": "args.amount", "per": "", "max": "465", "window": 86400}]

    for amount, action in enumerate(["approve", "approve", "deny"], 1):
        checked = ask(cast, {"amount": amount}, summary=f"Refund {amount}", terms={"team": "finance"})
        decide(cast, checked, action, by="fay")
    page = sign_in("fay")
    page.get_by_role("link", name="Insights").click()
    page.get_by_role("cell", name="1 of 3 (33%)").get_by_role("link").click()
    expect(page.locator("tbody tr")).to_contain_text("Refund 3")
    expect(page.get_by_role("link", name="Event log")).to_have_count(0)
    assert [row["summary"] for row in export(page)] == ["Refund 3"]
