import re
import threading
from contextlib import closing

import pytest
from django.db import connection
from playwright.sync_api import expect

from hitl_console.core.models import Request
from hitl_console.core.outside import claims, reports
from tests.browser.operating import (
    PRESS,
    alert,
    approve_button,
    card,
    press_when_awake,
    resume_draft,
    row,
    show,
    status_of,
    use_key,
    verdict,
)
from tests.browser.operating import visit as visit
from tests.support.cast import PASSWORD
from tests.support.engine import decide
from tests.support.waiting import wait_until
from tests.web.visiting import ask

pytestmark = pytest.mark.long

# Both steps run in one task of the page, so no timer can fire between them however slow the machine.
PRESS_A_AS_SOON_AS = """(selector) => new Promise((done) => new MutationObserver((_, observer) => {
    if (!document.querySelector(selector)) return;
    observer.disconnect();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "a", bubbles: true}));
    document.querySelector("#detail [value=approve]").click();
    done();
}).observe(document.body, {childList: true, subtree: true}))"""


@pytest.fixture(autouse=True)
def _web(bare_stack):
    bare_stack.start_web()


def posts_of(page):
    sent = []
    page.on("request", lambda request: request.url.endswith("/decide/") and sent.append(request.url))
    return sent


def test_of_two_racing_operators_one_wins_and_the_other_is_told(visit, cast):
    request, other = ask(cast, "Raced"), ask(cast, "Other")
    olive, oscar, watcher = visit("olive"), visit("oscar"), visit("fay")
    use_key(watcher, "d", "half a thou")
    held = []
    for page in (olive, oscar):
        page.route("**/decide/", lambda route: held.append(route))
    press_when_awake(olive, "a")
    use_key(oscar, "d", "Too much")
    oscar.keyboard.press("Control+Enter")
    for page in (olive, oscar):
        expect(page.locator(".controls")).to_have_attribute("aria-busy", "true")
        expect(verdict(page)).to_have_count(0)
    while len(held) < 2:
        olive.wait_for_timeout(10)
    for route in held:
        route.continue_()

    expect(verdict(watcher)).to_be_visible()
    outcome = f"{status_of(request).capitalize()} by {request.decided_by}"
    assert request.votes.count() == 1
    for page in (olive, oscar, watcher):
        expect(verdict(page)).to_contain_text(outcome)
        expect(page.locator(".row").first).to_contain_text(outcome)
        expect(approve_button(page)).to_have_count(0)
    loser = oscar if request.decided_by == "olive" else olive
    expect(alert(loser)).to_contain_text(f"already {outcome.lower()}")

    watcher.keyboard.type("ght, just a moment")
    expect(watcher.get_by_label("Your draft")).to_have_value("half a thou")
    expect(card(watcher, request)).to_be_visible()
    assert status_of(other) == "pending"


def test_twenty_are_decided_by_keyboard_while_more_arrive_and_each_key_acts_on_what_was_shown(visit, cast):
    for number in range(5):
        ask(cast, f"First {number}")
    page, wanted = visit("olive"), {}

    def ask_twice(number):
        # A thread that ends with its connection open takes it from the pool for good.
        with closing(connection):
            for letter in "ab":
                ask(cast, f"Later {number}{letter}")

    for number in range(20):
        summary = page.locator("#detail .summary").inner_text()
        arrivals = threading.Thread(target=ask_twice, args=[number])
        arrivals.start()
        if number % 2:
            use_key(page, "d", f"Not {summary}, as I said")
            page.keyboard.press("Control+Enter")
            wanted[summary] = ("denied", f"Not {summary}, as I said")
        else:
            press_when_awake(page, "a")
            wanted[summary] = ("approved", "")
        expect(verdict(page)).to_contain_text(wanted[summary][0].capitalize())
        arrivals.join()
        expect(page.locator(".row")).to_have_count(7 + 2 * number)
        page.keyboard.press("j")
        expect(page.locator("#detail .summary")).not_to_have_text(summary)
    decided = Request.objects.exclude(status="pending")
    assert {each.summary: (each.status, each.feedback) for each in decided} == wanted
    assert len(wanted) == 20
    in_order = list(Request.objects.order_by("created_at").values_list("summary", flat=True))
    assert page.locator(".row .headline").all_inner_texts() == in_order
    expect(page).to_have_title(re.compile(r"^\(25\) Inbox"))
    use_key(page, "c")
    expect(page.locator(".row")).to_have_count(25)


def test_approve_ignores_keys_and_clicks_that_were_not_meant_for_it(visit, cast):
    ask(cast)
    second = ask(cast, "Second", min_approvals=2)
    page = visit("olive")
    sent = posts_of(page)

    expect(approve_button(page)).to_be_enabled()
    expect(approve_button(page)).not_to_be_focused()
    page.evaluate(PRESS, [{"key": "a", "repeat": True}, {"key": "a", "ctrlKey": True}])
    page.evaluate(PRESS, [{"key": letter} for letter in "what"])
    page.keyboard.press("Escape")

    expect(approve_button(page)).to_be_enabled()
    page.evaluate(f"() => {{ window.pressed = ({PRESS_A_AS_SOON_AS})('[data-request=\"{second.pk}\"]') }}")
    page.evaluate(PRESS, [{"key": "j"}, {"key": "a"}])
    page.evaluate("pressed")

    expect(approve_button(page)).to_be_enabled()
    page.evaluate(f"() => {{ window.pressed = ({PRESS_A_AS_SOON_AS})('[data-version=\"2\"]') }}")
    decide(cast.actor("oscar"), second, arguments={"order": "A-1", "amount": 5000})
    page.evaluate("pressed")
    expect(alert(page)).to_contain_text("just edited")

    expect(approve_button(page)).to_be_enabled()
    page.keyboard.press("Escape")
    use_key(page, "e", "a\n")
    page.keyboard.press("Escape")
    page.keyboard.type("/a")
    expect(page).to_have_url(re.compile(rf"{second.pk}/\?q=a$"))
    assert sent == []

    page.get_by_role("button", name="Discard edits").click()
    page.keyboard.press("Escape")
    expect(approve_button(page)).to_be_enabled()
    page.evaluate(PRESS, [{"key": "ф", "code": "KeyA"}])
    expect(verdict(page)).to_contain_text("Approved by oscar, olive")


def test_after_a_restart_the_page_catches_up_and_keeps_its_draft(visit, bare_stack, cast):
    request, gone = ask(cast), ask(cast, "Decided meanwhile")
    page = visit("olive")
    use_key(page, "d", "Half a thought")
    bare_stack.kill(bare_stack.web)
    expect(page.locator("#connection")).to_have_text("Reconnecting")
    page.keyboard.press("Control+Enter")
    expect(alert(page)).to_contain_text("Your draft is kept")
    missed = ask(cast, "Asked meanwhile")
    decide(cast.actor("oscar"), gone, "deny")

    bare_stack.start_web()
    expect(page.locator("#connection")).to_have_text("Live")
    expect(row(page, missed)).to_be_visible()
    expect(row(page, gone)).to_contain_text("by oscar")
    page.keyboard.type(", finished")
    page.reload()
    resume_draft(page)
    page.get_by_role("button", name="Send denial").click()
    expect(verdict(page)).to_contain_text("Denied by olive")
    assert Request.objects.get(pk=request.pk).feedback == "Half a thought, finished"

    show(page, missed).get_by_role("button", name="Deny").click()
    page.get_by_role("button", name="Half a thought, finished").click()
    expect(page.get_by_label("Feedback for the agent")).to_have_value("Half a thought, finished")


def test_a_high_risk_edit_survives_a_mistake_and_a_new_sign_in_and_keeps_its_types(visit, cast):
    untouched = {"body": "\n a\r\nb\rc ", "rate": 2.0, "big": 2**70, "zip": "007", "none": None}
    request = ask(cast, arguments={"amount": 50, **untouched}, risk="high")
    page = visit("olive", recent=False)
    use_key(page, "e")
    amount = page.get_by_label("amount")
    amount.fill("1,000")
    expect(page.locator(".field", has=amount)).to_contain_text("could be thousands or decimals")
    expect(amount).to_have_value("1,000")
    amount.fill(" 1 000 ")
    expect(page.locator(".diff")).to_have_text(re.compile(r"amount.*50.*1000", re.S))

    page.get_by_role("link", name="Confirm it is you").click()
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.keyboard.press("Enter")
    # The fields are taller than the values, and would push the last one out of view before it counts as read.
    expect(approve_button(page)).to_be_enabled()
    resume_draft(page)
    expect(amount).to_have_value(" 1 000 ")
    page.get_by_role("button", name="Approve with edits").click()
    expect(verdict(page)).to_contain_text("Approved by olive")
    assert repr(Request.objects.get().raw_arguments) == repr({"amount": 1000, **untouched})

    claims.start(actor=cast.actor("rita"), request_id=request.pk)
    reports.finish(actor=cast.actor("rita"), request_id=request.pk, failed=False, result="Paid out")
    expect(page.locator(".controls")).to_contain_text(re.compile(r"Succeeded\s+Paid out"))


def test_filters_have_addresses_and_bulk_gives_a_result_for_each(visit, cast):
    ask(cast, "Pay rent", arguments={"amount": 900})
    ask(cast, "Pay ransom", risk="high")
    spared = ask(cast, "Book a hotel")
    page = visit("olive")
    page.keyboard.type("/pay")
    expect(page.locator(".row")).to_have_count(2)
    ask(cast, "Book a taxi")
    ask(cast, "Pay wages")
    expect(page.locator(".row .headline")).to_have_text(["Pay ransom", "Pay rent", "Pay wages"])
    page.reload()
    expect(page.locator(".row")).to_have_count(3)

    page.keyboard.type("xjx")
    use_key(page, "Shift+A")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Left out. High risk")
    dialog.get_by_role("button", name="Approve 1").click()
    expect(dialog.get_by_role("listitem")).to_have_text([re.compile(r"rent\s+Approved")])
    page.keyboard.press("Escape")
    expect(page.locator(".row").nth(1)).to_contain_text("Approved")

    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Deny…").click()
    dialog.get_by_label("Feedback for the agent").fill("Not this month")
    dialog.get_by_role("button", name="Deny 2").click()
    expect(dialog).to_contain_text("2 of 2 recorded")
    assert Request.objects.filter(feedback="Not this month").count() == 2
    assert status_of(spared) == "pending"


SPY = """() => {
    window.told = [];
    window.Notification = class { static permission = "granted"; static requestPermission() {}
        constructor(_, {body}) { told.push(body) } };
    document.hasFocus = () => false;
}"""


def test_a_request_arrives_with_a_notification_each_time_that_its_stage_opens(visit, cast):
    request = ask(cast, stages=[{"team": "legal"}, {"team": "finance"}])
    page = visit("fay")
    page.evaluate(SPY)
    page.get_by_role("button", name="Desktop notifications").click()
    decide(cast.actor("lee"), request)
    expect(row(page, request)).to_contain_text("1 of 2 stages")
    page.wait_for_function("() => told.length === 1")
    decide(cast.actor("lee"), request, arguments={"order": "A-1", "amount": 7})
    page.wait_for_function("() => told.length === 2")


def test_a_burst_fills_one_page_and_notifies_only_those_who_asked(visit, cast):
    page, quiet = visit("olive"), visit("oscar")
    for each in (page, quiet):
        each.evaluate(SPY)
    page.get_by_role("button", name="Desktop notifications").click()
    expect(page.get_by_role("button", name="Desktop notifications")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    for number in range(70):
        ask(cast, f"Number {number}")
    for each in (page, quiet):
        expect(each.locator("#pending-count")).to_have_text("70")
        expect(each.get_by_role("link", name="Next page")).to_be_visible()
        expect(each.locator(".row")).to_have_count(50)
        expect(each.locator("[data-request]")).to_have_count(0)
    assert (page.evaluate("told[0]"), quiet.evaluate("told")) == ("Number 0", [])
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".row")).to_have_count(20)
    page.get_by_role("link", name="Previous page").click()
    expect(page.locator(".row")).to_have_count(50)


def test_on_a_phone_a_double_tap_on_a_row_does_not_approve(visit, cast):
    request = ask(cast)
    page = visit("olive", viewport={"width": 390, "height": 760})
    # The first request is loaded behind the list.
    expect(approve_button(page)).to_be_attached()
    tap_twice = """() => {
        document.querySelector(".row > a").click();
        document.querySelector("#detail [value=approve]").click();
        return document.querySelector(".controls").ariaBusy;
    }"""
    assert page.evaluate(tap_twice) is None
    approve_button(page).click()
    expect(verdict(page)).to_contain_text("Approved")
    assert status_of(request) == "approved"


def test_a_stray_letter_of_any_alphabet_holds_approve_back(visit, cast):
    ask(cast)
    page = visit("olive")
    for key, code in [("ö", "Semicolon"), ("é", "Digit2"), ("ж", "Semicolon"), ("Dead", "BracketLeft")]:
        page.keyboard.press("Escape")
        expect(approve_button(page)).to_be_enabled()
        press = f"(keys) => {{ ({PRESS})(keys); return document.querySelector('.controls').ariaBusy }}"
        assert page.evaluate(press, [{"key": key, "code": code}, {"key": "a"}, {"key": "Enter"}]) is None, key


def test_enter_in_the_search_shows_the_first_match_so_keys_act_on_it(visit, cast):
    other, sought = ask(cast, "Pay rent"), ask(cast, "Book a hotel")
    page = visit("olive")
    page.keyboard.type("/hotel\n")
    expect(row(page, sought).get_by_role("link")).to_be_focused()
    press_when_awake(page, "a")
    expect(verdict(page)).to_contain_text("Approved")
    assert (status_of(other), status_of(sought)) == ("pending", "approved")


def test_a_bulk_draft_outlives_a_reload_and_goes_once_sent(visit, cast):
    first, _ = ask(cast), ask(cast)
    page = visit("olive")
    dialog = page.get_by_role("dialog")

    def feedback():
        page.keyboard.press("x")
        use_key(page, "Shift+D")
        return dialog.get_by_label("Feedback for the agent")

    feedback().fill("Half a thought")
    page.reload()
    expect(feedback()).to_have_value("Half a thought")
    dialog.get_by_role("button", name="Deny 1").click()
    expect(dialog).to_contain_text("1 of 1 recorded")
    assert Request.objects.get(pk=first.pk).feedback == "Half a thought"
    page.reload()
    expect(feedback()).to_have_value("")


def test_on_a_phone_the_field_in_focus_is_not_under_the_buttons(visit, cast):
    request = ask(cast, min_approvals=2)
    page = visit("olive", f"/requests/{request.pk}/", viewport={"width": 390, "height": 760})
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("amount").fill("40")
    expect(page.locator(".diff")).to_be_visible()
    page.get_by_role("button", name="Add a note").click()
    note = page.get_by_label("Note for the record").bounding_box()
    assert note["y"] + note["height"] <= page.locator(".actions").first.bounding_box()["y"]


def test_approve_waits_until_a_concealed_value_is_revealed(visit, cast):
    arguments = {"token": "DE89-3704", "to": "DE89-3704", "amount": 900}
    request = ask(cast, "Pay {amount}", arguments=arguments, redact=["token"])
    page = visit("olive")
    shown, sent = show(page, request), posts_of(page)
    expect(shown).to_contain_text("Masked only because it matches")
    approve_button(page).click(force=True)
    expect(shown.get_by_role("button", name="Reveal")).to_be_focused()
    expect(shown).not_to_contain_text("DE89-3704")
    page.keyboard.press("Enter")
    expect(shown).to_contain_text("DE89-3704")
    assert sent == []
    press_when_awake(page, "a")
    wait_until(lambda: status_of(request) == "approved")
