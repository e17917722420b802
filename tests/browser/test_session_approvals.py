"""Allowing a call for the rest of a coding session, from the inbox."""

import pytest
from playwright.sync_api import expect

from hitl_console.core import rules
from hitl_console.core.rules import RuleSpec
from tests.browser.operating import LAPTOP, PHONE, approve_button, press_when_awake
from tests.browser.operating import visit as visit
from tests.web.visiting import ask

pytestmark = pytest.mark.databases("sqlite")


def test_an_approver_allows_a_call_or_its_tool_by_keyboard_or_on_a_phone_and_revokes_it(
    bare_stack, cast, visit
):
    def call(command):
        names = {"agent": "claude-code", "tool": "Bash", "activity": ""}
        return ask(cast, command, **names, arguments={"command": command}, context={"session": "1"})

    doubt = RuleSpec(name="No forced push", effect="deny", condition="args.command.contains('>') && args.x")
    rules.create_rule(actor=cast.actor("ada"), spec=doubt)
    bare_stack.start_web()
    page = visit("olive", f"/requests/{call('npm test > out.txt').pk}/", viewport=LAPTOP)
    choices = page.get_by_role("group", name="For the rest of this session")
    expect(choices.get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("button", name="Add a note").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(choices.get_by_label("This exact call")).to_be_checked()
    press_when_awake(page, "a")
    page.keyboard.press("Enter")
    page.get_by_text("Approved by olive").first.wait_for()
    assert call("npm test > out.txt").status == "approved"

    page = visit("olive", f"/requests/{call('make').pk}/", viewport=PHONE)
    for label in ("This exact call", "Any Bash call"):
        expect(page.get_by_label(label)).to_be_in_viewport(ratio=1)
        page.get_by_label(label).check()
    approve_button(page).click()
    page.get_by_text("Approved by olive").first.wait_for()
    assert [call(each).status for each in ("make all", "make > log")] == ["approved", "pending"]

    page.goto("/rules/")
    expect(page.get_by_role("row", name="Only this call: npm test > out.txt")).to_contain_text("Ends in")
    page.get_by_role("row", name="Any call").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("row", name="Any call")).to_have_count(0)
    assert call("make all").status == "pending"
