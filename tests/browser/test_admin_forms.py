"""The admin forms, used as people use them: twice, late, and with a change of mind."""

import pytest
from playwright.sync_api import expect

from hitl_console.accounts import tokens, users
from hitl_console.accounts.actors import SHELL
from hitl_console.accounts.models import Team, Token
from hitl_console.base import clock
from hitl_console.core.models import Agent, Rule, Run
from tests.browser.operating import alert
from tests.browser.operating import visit as visit

pytestmark = pytest.mark.long


def test_a_rule_from_a_first_mistake_to_the_removal_of_its_team(bare_stack, visit):
    bare_stack.start_web()
    users.ensure_team(actor=SHELL, name="night")
    page = visit("ada", "/rules/new/", viewport={"width": 390, "height": 600})
    save = page.get_by_role("button", name="Save rule")
    page.get_by_label("Name").fill("Stop")
    page.get_by_label("Deadline").fill("30")
    page.get_by_role("button", name="Try on past requests").click()
    expect(page.get_by_label("Deadline")).to_be_focused()
    expect(page.get_by_text("Give a number and its unit")).to_be_in_viewport()
    page.get_by_label("Deadline").fill("30m")
    page.get_by_role("button", name="Try on past requests").click()
    figures, outdated = page.get_by_text("Calls tried"), page.get_by_text("Try it again")
    expect(figures).to_be_visible()
    page.get_by_label("Switched on").uncheck()
    expect(figures).to_be_hidden()
    page.get_by_label("Switched on").check()
    expect(outdated).to_be_hidden()
    page.get_by_label("Deadline").fill("30")
    expect(outdated).to_be_visible()
    page.get_by_label("Approvals").press_sequentially("e")
    page.get_by_label("Deny it").check()
    save.dblclick()
    expect(page.get_by_text("“Stop” is in force")).to_be_visible()
    assert Rule.objects.get().effect == "deny"

    page.get_by_role("link", name="Stop").click()
    other = visit("ada", "/rules/")
    other.get_by_role("button", name="Switch off Stop").click()
    expect(other.get_by_text("is switched off")).to_be_visible()
    page.get_by_label("Require people").check()
    page.get_by_label("Team", exact=True).select_option("night")
    save.click()
    expect(alert(page)).to_contain_text("changed after you opened it")
    expect(page.get_by_label("Switched on")).not_to_be_checked()
    save.click()
    expect(page.get_by_text("“Stop” is switched off")).to_be_visible()
    assert Rule.objects.get().team == "night"

    other.goto("/people/")
    asked = []
    other.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    other.get_by_role("button", name="Remove night").click()
    assert "night is named by the rule “Stop”" in asked[0]
    assert Team.objects.filter(name="night").exists()


def test_rows_are_added_and_removed_and_only_the_effects_fields_show(bare_stack, visit):
    bare_stack.start_web()
    page = visit("ada", "/rules/new/?name=Small&effect=allow&limits-0-max=1&limits-0-window=1h&try=1")
    limits, figures = page.get_by_role("group", name="Limit", exact=True), page.get_by_text("Calls tried")
    expect(figures).to_be_visible()
    expect(page.get_by_role("button", name="Add a stage")).to_be_hidden()
    for most, window in (("2", "2h"), ("3", "3")):
        page.get_by_role("button", name="Add a limit").click()
        page.keyboard.type(most)
        limits.last.get_by_label("In any").fill(window)
    limits.first.get_by_role("button", name="Remove this limit").click()
    expect(figures).to_be_hidden()
    page.get_by_label("Route it").check()
    expect(page.get_by_label("Team", exact=True)).to_be_visible()
    expect(page.get_by_label("Approvals")).to_be_hidden()
    expect(limits).to_have_count(0)
    page.get_by_label("Allow it").check()
    page.get_by_role("button", name="Save rule").click()
    expect(page.get_by_text("Give a number and its unit")).to_be_visible()
    expect(limits.last.get_by_label("In any")).to_be_focused()
    limits.last.get_by_label("In any").fill("3h")
    page.get_by_role("button", name="Save rule").click()
    expect(page.get_by_text("“Small” is in force")).to_be_visible()
    assert [(each["max"], each["window"]) for each in Rule.objects.get().limits] == [
        ("2", 7200),
        ("3", 10800),
    ]


def test_a_second_click_keeps_the_tokens_secret_and_a_reload_makes_no_second_token(bare_stack, visit):
    bare_stack.start_web()
    page = visit("rita", "/tokens/")
    page.get_by_label("Label").fill("Nightly job")
    # Both clicks are made here, as Playwright would wait for the first one's reply.
    was_sent = page.get_by_role("button", name="Create token").evaluate("""button => {
        const sent = [];
        addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
        button.click();
        button.click();
        return sent;
    }""")
    assert was_sent == [True, False]
    assert tokens.authenticate(page.get_by_label("Your new token").input_value()).name == "rita"
    page.reload()
    expect(page.get_by_text("That form was already sent")).to_be_visible()
    assert Token.objects.count() == 1


def test_a_second_click_while_the_next_page_loads_starts_no_second_run(bare_stack, visit):
    bare_stack.start_web()
    Agent.objects.create(name="support", published_at=clock.now())
    page = visit("rita", "/runs/new/")
    page.get_by_label("Message").fill("Refund A-1")
    # The second click comes after the reply to the first, as the browser starts to leave.
    page.get_by_role("button", name="Start").evaluate("""button => {
        addEventListener("beforeunload", () => {
            button.click();
            sessionStorage.sentAgain = button.form.ariaBusy === "true";
        }, { once: true });
        button.click();
    }""")
    page.wait_for_url(lambda url: "/new/" not in url)
    assert page.evaluate("sessionStorage.sentAgain") == "false"
    assert Run.objects.get().input == "Refund A-1"
