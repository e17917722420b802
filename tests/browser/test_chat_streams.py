"""The run's chat and the demo's customer page, while a model writes."""

import os
from pathlib import Path

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from hitl_console.core import runs
from hitl_console.core.models import Run
from tests.browser.operating import LAPTOP, PHONE
from tests.browser.operating import visit as visit
from tests.support import ledger
from tests.support.engine import start_puppet
from tests.support.stack import ROOT
from tests.support.waiting import wait_for_request

pytestmark = pytest.mark.databases("sqlite")

# Keeps all the text of the replies on the page, after each change.
RECORD = """() => {
    window.seen = [];
    const text = () => [...document.querySelectorAll(".reply")].map((each) => each.textContent).join("|");
    const everything = {subtree: true, childList: true, characterData: true};
    new MutationObserver(() => seen.push(text())).observe(document.body, everything);
}"""


def test_the_chat_streams_in_many_tabs_and_takes_a_follow_up_while_a_call_waits(bare_stack, visit, cast):
    bare_stack.env["HITL_AGENTS"] += f",{Path(__file__).with_name('halting_agent.py')}"
    bare_stack.env["PYTHONPATH"] = str(ROOT)
    bare_stack.start()
    assert httpx.get(f"{bare_stack.url}/shop/", timeout=60).status_code == 404
    assert httpx.post(f"{bare_stack.url}/shop/chat", json={}, timeout=60).status_code == 404
    run = runs.start_run(actor=cast.actor("rita"), agent="halting", input="go")
    page = visit("rita", f"/runs/{run.pk}/")
    page.evaluate(RECORD)
    expect(page.locator(".reply")).to_contain_text("<b>Once</b> upon")
    tabs = [page.context.new_page() for _ in range(6)]
    for tab in tabs:
        tab.goto(page.url)
        expect(tab.locator(".reply")).to_contain_text("<b>Once</b> upon")

    ledger.release("go")
    for tab in (page, *tabs):
        expect(tab.locator("#run-status")).to_have_text("Succeeded")
    run.refresh_from_db()
    assert run.output.endswith("there was an end.")
    seen = page.evaluate("seen")
    assert seen[-1] == run.output
    assert all(map(run.output.startswith, seen))
    for tab in tabs:
        tab.close()

    waiting = start_puppet(cast.actor("rita"))
    wait_for_request(waiting)
    page.goto(f"/runs/{waiting.pk}/")
    page.get_by_label("Follow up").fill("Any news?")
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".turn").nth(1).locator(".reply")).to_be_visible()
    expect(page.locator(".turn").first).to_contain_text("Waiting for a person")


def test_a_customer_asks_for_a_refund_and_sees_the_reply_arrive(bare_stack, visit, cast):
    token = cast.token("rita", agents=["shop"])
    bare_stack.env |= {"HITL_AGENTS": str(ROOT / "agents"), "HITL_DEMO_TOKEN": token}
    bare_stack.start()
    page = visit("olive")
    page.get_by_role("link", name="Customer page").click()
    page.get_by_role("button", name="I'd like a refund").click()
    expect(page.get_by_role("group", name="Answers").get_by_role("button")).to_have_count(3)
    look_at(page, "question")
    page.get_by_label("Message", exact=True).fill("The tent")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Rain jacket").click()
    expect(page.get_by_text("Waiting for our staff")).to_be_visible()
    page.get_by_label("Message", exact=True).fill("<i>Any</i> news?")
    page.keyboard.press("Enter")
    expect(page.locator(".reply")).to_contain_text("when you come back.")
    page.get_by_label("Message", exact=True).fill("Half a thought")
    before = page.get_by_role("log").inner_text()
    assert "<i>Any</i> news?" in before

    page.reload()
    expect(page.get_by_role("log")).to_have_text(before, use_inner_text=True)
    expect(page.get_by_label("Message", exact=True)).to_have_value("Half a thought")
    look_at(page, "waiting")
    page.evaluate(RECORD)
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="decide it in the inbox").click()
    opened.value.set_viewport_size(LAPTOP)
    opened.value.locator(".row").get_by_role("link", name="Refund $129").click()
    expect(opened.value.locator("#detail")).to_contain_text("<i>Any</i> news?")
    opened.value.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator(".bubble").last).to_contain_text("thank you for your patience.")
    expect(page.get_by_text("Waiting for our staff")).to_be_hidden()
    look_at(page, "reply")

    first, second = Run.objects.order_by("created_at")
    seen = set(page.evaluate("seen"))
    assert all(map(f"{second.output}|{first.output}".startswith, seen))
    assert any(text.startswith(f"{second.output}|Good") and not text.endswith("patience.") for text in seen)
    assert token not in page.content() + str(page.context.storage_state())

    body = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "Thanks"}]}
    claims = {"HITL-On-Behalf-Of": first.on_behalf_of, "Cookie": f"shop_customer={first.on_behalf_of}"}
    assert httpx.post(f"{bare_stack.url}/shop/chat", json=body, headers=claims, timeout=60).status_code == 401
    page.get_by_role("button", name="New chat").click()
    expect(page.locator(".mine")).to_have_count(0)


def look_at(page, name):
    for scheme, size in (("dark", PHONE), ("light", page.viewport_size)):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        if folder := os.environ.get("HITL_TEST_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"shop-{name}-{scheme}.png"))
        if name == "waiting":
            assert Axe().run(page).response["violations"] == []
