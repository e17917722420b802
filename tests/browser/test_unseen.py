"""Nothing is approved that the operator has not seen."""

import re

import pytest
from playwright.sync_api import expect

from hitl_console.core.models import Request
from tests.browser.operating import (
    PRESS,
    approve_button,
    card,
    press_when_awake,
    read_through,
    resume_draft,
    row,
    show,
    status_of,
    use_key,
    verdict,
)
from tests.browser.operating import visit as visit
from tests.support.engine import decide
from tests.web.visiting import ask

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _web(bare_stack):
    bare_stack.start_web()


def test_bulk_approves_only_the_ticked_lines_that_have_been_in_view(visit, cast):
    for number in range(39):
        ask(
            cast, f"Pay {number}", arguments={"order": f"A-{number}", "amount": number}, context={"ticket": 7}
        )
        if number == 22:
            hidden = ask(cast, "Pay more", arguments={"order": "B", "amount": 99_000})
    wire = ask(cast, "Pay by wire", tool="Wire", arguments={"iban": "DE89"}, on_behalf_of="kim@example.com")
    page = visit("olive", viewport={"width": 1280, "height": 800})
    page.get_by_label("Select all").check()
    use_key(page, "Shift+A")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("columnheader").filter(visible=True)).to_contain_text(
        [*("Request", "order", "amount"), *("Request", "iban")]
    )
    expect(dialog.locator("[data-line]").first).to_contain_text(re.compile(r"rita\s+ticket\s*7"))
    expect(dialog.locator("[data-line]").last).to_contain_text("for kim@example.com")
    dialog.get_by_label("Pay 1", exact=True).uncheck()
    expect(dialog).to_contain_text("not yet in view")
    before = dialog.locator("[data-count]").inner_text()
    dialog.locator(".tables").evaluate("(tables) => tables.scrollTo(0, tables.scrollHeight)")
    expect(dialog.locator("[data-count]")).not_to_have_text(before)
    page.keyboard.press("Control+Enter")
    expect(dialog).to_contain_text("had not been in view")

    approved = set(Request.objects.filter(status="approved").values_list("summary", flat=True))
    assert {"Pay 0", "Pay 2", "Pay 38", wire.summary} <= approved
    assert not {"Pay 1", hidden.summary} & approved
    expect(row(page, hidden).get_by_role("checkbox")).to_be_checked()


def test_arguments_below_the_fold_hold_approve_back(visit, cast):
    request = ask(cast, arguments={f"argument_{number}": number for number in range(18)})
    page = visit("olive", viewport={"width": 1280, "height": 800})
    page.clock.install()
    page.reload()
    expect(card(page, request).get_by_text("Part of this is cut short")).to_be_visible()
    expect(approve_button(page)).to_be_disabled()
    read_through(page)
    press_when_awake(page, "a")
    expect(verdict(page)).to_contain_text("Approved")


def test_a_summary_or_a_preview_below_the_fold_holds_approve_back(visit, cast):
    preview = "\n".join(f"Line {number}" for number in range(23))
    request = ask(cast, "Pay the bill. " * 36, arguments={"a": 1}, preview=preview)
    page = visit("olive", viewport={"width": 1280, "height": 800})
    page.clock.install()
    page.reload()
    expect(card(page, request).get_by_text("Part of this is cut short")).to_be_visible()
    expect(approve_button(page)).to_be_disabled()
    read_through(page)

    page.set_viewport_size({"width": 375, "height": 667})
    wordy = ask(cast, "Pay the bill. " * 100, tool="T", activity="", arguments={})
    page.goto(f"/requests/{wordy.pk}/")
    page.clock.run_for(600)
    page.locator("[data-key=call]").evaluate("(call) => call.scrollIntoView({block: 'end'})")
    page.clock.run_for(600)
    # Its start and its end have been in view, but not its middle.
    expect(approve_button(page)).to_be_disabled()
    read_through(page)


def test_bulk_leaves_out_requests_with_an_unsent_draft_or_an_unseen_preview(visit, cast):
    edited, doubted, opened = (
        ask(cast, each, arguments={"order": each, "amount": 50}) for each in ("Edited", "Doubted", "Opened")
    )
    ask(cast, "Cut", arguments={"order": "Cut"}, preview="Line\n" * 30)
    ask(cast, "Tall", preview="Line\n" * 23)
    page = visit("olive", viewport={"width": 1280, "height": 700})
    use_key(page, "e")
    page.get_by_label("amount").fill("5")
    show(page, doubted)
    use_key(page, "d", "This looks")
    show(page, opened)
    use_key(page, "e")
    page.reload()
    page.get_by_label("Select all").check()
    use_key(page, "Shift+A")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("listitem")).to_contain_text(["unsent edit", "unsent edit", "too long"])
    expect(dialog).to_contain_text("1 not yet in view")
    expect(dialog.locator("[data-sends]")).to_be_enabled()
    page.keyboard.press("Control+Enter")
    expect(dialog).to_contain_text("1 of 1 recorded")
    assert list(Request.objects.exclude(status="pending")) == [opened]
    page.keyboard.press("Escape")
    show(page, edited)
    resume_draft(page)
    expect(page.get_by_label("amount")).to_have_value("5")


def test_a_sentence_typed_outside_a_field_decides_nothing(visit, cast):
    first, second = ask(cast, "First"), ask(cast, "Second")
    page = visit("olive")
    page.clock.install()
    for sentence in ["are you sure", "a moment", "ajouter", "hm, pizza"]:
        page.keyboard.press("Escape")
        expect(approve_button(page)).to_be_enabled()
        page.evaluate(PRESS, [{"key": letter} for letter in sentence])
        page.clock.run_for(3000)
        assert page.locator(".controls").get_attribute("aria-busy") is None
        assert status_of(first) == "pending", sentence
    page.keyboard.press("Escape")
    page.evaluate(PRESS, [{"key": "a"}, {"key": "j"}])
    expect(card(page, second)).to_be_visible()
    expect(row(page, first)).to_contain_text("Approved")


def test_filters_keep_ticks_close_what_they_hide_and_never_show_over_other_rows(visit, cast):
    rent = ask(cast, "Pay rent")
    hotel = ask(cast, "Book a hotel", arguments={"nights": 2}, context={"ticket": "T-77"})
    taxi = ask(cast, "Book a taxi", on_behalf_of="kim@example.com")
    page = visit("olive")
    search, headlines = page.get_by_role("searchbox"), page.locator(".row .headline")
    search.fill("t-77")
    expect(headlines).to_have_text([hotel.summary])
    expect(card(page, rent)).to_have_count(0)
    row(page, hotel).get_by_role("checkbox").check()

    page.route("**/rows/**", lambda route: route.abort())
    search.fill("kim@")
    expect(page.get_by_text("The list for these filters will show")).to_be_visible()
    expect(headlines).to_have_count(0)
    page.unroute("**/rows/**")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(headlines).to_have_text([taxi.summary])
    expect(page.locator("#selected")).to_have_text("1 selected, 1 not listed")

    row(page, taxi).get_by_role("link").click()
    press_when_awake(page, "a")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Approve 1 request.*Book a hotel", re.S))
    page.keyboard.press("Escape")

    decide(cast.actor("oscar"), taxi)
    search.fill("")
    page.get_by_label("Decided").check()
    expect(headlines).to_have_text([taxi.summary])
    decide(cast.actor("oscar"), rent, "deny")
    expect(headlines).to_have_text([rent.summary, taxi.summary])
    page.reload()
    expect(headlines).to_have_text([rent.summary, taxi.summary])
