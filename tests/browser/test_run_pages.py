"""The chat, the list of runs and the Agents page, where only a browser shows what a person gets."""

import os
import re
from datetime import timedelta
from pathlib import Path

import pytest
from griptape.rules import Rule
from griptape.structures import Agent
from playwright.sync_api import expect

from hitl_console import ask
from hitl_console.base import clock
from hitl_console.core import runs
from hitl_console.core.models import Run, Worker
from hitl_console.core.runs import catalogue
from hitl_console.testing import ScriptedPromptDriver, call
from tests.browser.operating import visit as visit
from tests.support import ledger
from tests.support.agents import calling, crashing, echoing, tool
from tests.support.engine import do, start_puppet
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long

SCREENS = {"desk": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}
NEEDS_CONTEXT = """
from hitl_console import current_run, register

@register("tenant")
def tenant():
    return current_run().context["tenant"]
"""


@pytest.fixture
def web(engine, bare_stack):
    """The stack is set up after the engine, so that the engine's changes reach the pages."""
    bare_stack.start_web()


def keep_pictures(page, name):
    if folder := os.environ.get("HITL_TEST_SCREENSHOTS"):
        for screen, size in SCREENS.items():
            page.set_viewport_size(size)
            page.screenshot(path=Path(folder, f"{name}-{screen}.png"), animations="disabled")


@pytest.mark.parametrize("screen", SCREENS)
def test_a_long_conversation_opens_at_its_turn_and_follows_only_a_reader_at_its_end(
    web, engine, visit, cast, screen
):
    turns = [engine.start("Reply 0", input="Turn 0")]
    later = {"conversation_id": turns[0].conversation_id}
    turns += [engine.start(f"Reply {number}", input=f"Turn {number}", **later) for number in range(1, 14)]
    page = visit("rita", f"/runs/{turns[-1].pk}/", viewport=SCREENS[screen])
    expect(page.get_by_label("Follow up")).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".reply").last).to_be_in_viewport()
    expect(page.locator(".mine").first).not_to_be_in_viewport()

    engine.start("\n".join(["Tall"] * 8), **later)
    expect(page.locator(".reply").last).to_contain_text("Tall")
    expect(page.get_by_label("Follow up")).to_be_in_viewport(ratio=0.99)
    page.locator(".mine").first.scroll_into_view_if_needed()
    engine.start("Unseen", **later)
    expect(page.locator(".reply").last).to_have_text("Unseen")
    expect(page.locator(".mine").first).to_be_in_viewport()

    page.get_by_label("Follow up").scroll_into_view_if_needed()
    question = engine.start(do("ask_form"), **later)
    expect(page.locator(".question [data-key=asked]")).to_be_in_viewport(ratio=0.9)
    expect(page.get_by_role("button", name="Send answer")).to_be_enabled()

    page.goto(f"/runs/{turns[8].pk}/")
    expect(page.locator(".reply", has_text="Reply 8")).to_be_in_viewport()
    expect(page.get_by_label("Follow up")).not_to_be_in_viewport()

    page.goto(f"/runs/{question.pk}/")
    expect(page.locator(".question [data-key=asked]")).to_be_in_viewport()
    keep_pictures(page, f"long-{screen}")


def test_the_agent_chosen_on_the_agents_page_wins_over_a_draft_which_keeps_its_text(web, engine, visit):
    engine.deploy(calling(print))
    page = visit("rita", "/runs/new/")
    page.get_by_role("radio", name="puppet").check()
    page.get_by_label("Message").fill("Half written")
    page.locator("main summary").click()
    page.locator("[name=on_behalf_of]").fill("Ann")
    page.get_by_role("link", name="Agents", exact=True).click()
    page.locator("[data-key=agent-custom]").get_by_role("link", name="Start a run").click()
    expect(page.get_by_label("Message")).to_have_value("Half written")
    expect(page.locator("[name=on_behalf_of]")).to_be_visible()
    expect(page.get_by_role("radio", name="custom")).to_be_checked()

    page.get_by_role("radio", name="puppet").check()
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Half written")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".mine")).to_have_text("Half written")
    assert Run.objects.get().agent == "puppet"


def test_the_list_pages_both_ways_and_keeps_its_filter(web, engine, visit, cast):
    started = [start_puppet(cast.actor("rita"), input=f"Job {number}") for number in range(51)]
    page = visit("rita", "/runs/?status=queued")
    newer, older = (page.get_by_role("link", name=f"{which} runs") for which in ("Newer", "Older"))
    expect(newer).to_have_count(0)
    older.click()
    expect(page.locator("tbody th")).to_have_text(["Job 0"])
    expect(older).to_have_count(0)
    keep_pictures(page, "list")

    expect(page.locator("#connection")).to_have_text("Live")
    runs.cancel_run(actor=cast.actor("rita"), run_id=started[0].pk)
    expect(page.get_by_role("heading", name="No older runs")).to_be_visible()
    newer.click()
    expect(page.locator("tbody th")).to_have_count(50)
    expect(page.get_by_label("Status")).to_have_value("queued")


def test_a_cancel_during_a_recovery_warns_before_and_after(web, engine, visit):
    # The crash is in the past, so that the engine's clock ends up level with the web process's.
    clock.offset -= timedelta(minutes=1)
    run = engine.start_agent(calling(crashing([]), options={"summary": "Pay Ann"}))
    engine.decide(engine.request(run), by="ada")
    engine.advance(minutes=1)
    page = visit("rita", f"/runs/{run.pk}/")
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Cancel run").click()
    chat = page.get_by_label("Conversation")
    expect(chat).to_contain_text("An action had started, and may have taken effect.")
    assert "An action has already started" in warnings[0]
    expect(chat.get_by_role("link", name="Pay Ann")).to_be_visible()
    expect(chat.locator(".composer")).to_contain_text("The agent will not know of the turn")
    order = [
        "Model turn",
        "Asked",
        "Approved by ada",
        "Outcome unknown",
        "Run cut off",
        "Run cancelled by rita",
    ]
    expect(page.locator(".timeline > li")).to_contain_text(order)
    keep_pictures(page, "cancelled")


def test_the_chat_shows_a_models_outage_and_then_a_questions_deadline(web, engine, visit):
    def refusing(turn):
        raise ConnectionError("Connection refused")

    run = engine.start_agent(lambda: Agent(prompt_driver=ScriptedPromptDriver(refusing, max_attempts=1)))
    catalogue.announce_worker("box", agents=["custom"], load_errors=[], concurrency=1)
    Worker.objects.update(alive_until=clock.now() + timedelta(days=1))
    Run.objects.update(due_at=clock.now() + timedelta(minutes=10))
    page = visit("rita", f"/runs/{run.pk}/")
    expect(page.locator(".chat .notice.warn")).to_contain_text(re.compile("Connection refused.*try 1 of 6"))
    expect(page.locator(".chat")).to_contain_text(re.compile(r"The next try is in \d+m"))
    keep_pictures(page, "outage")
    engine.deploy(calling(lambda: ask("When?", expires_in=timedelta(hours=2, minutes=30))))
    Run.objects.update(due_at=clock.now())
    engine.work()
    expect(page.locator(".question")).to_contain_text(re.compile(r"Answer by .*\(in 2h\)"))
    expect(page.locator(".chat .notice.warn")).to_have_count(0)
    keep_pictures(page, "deadline")


def test_a_queued_run_follows_the_state_of_real_workers_without_a_reload(
    web, engine, bare_stack, visit, cast
):
    start_puppet(cast.actor("rita"), do("lookup", text="slow", block="slot"))
    bare_stack.start_worker(concurrency=1)
    wait_until(lambda: ledger.read("lookup"))
    run = start_puppet(cast.actor("rita"), "Hello.")
    page, agents = visit("rita", f"/runs/{run.pk}/"), visit("rita", "/agents/")
    workers = agents.get_by_role("group", name="Workers")
    expect(page.locator(".chat")).to_contain_text("Its workers are busy with other runs")
    expect(workers).to_contain_text("All slots busy")

    bare_stack.redis.stop()
    expect(page.locator(".chat")).to_contain_text("Its workers cannot reach Redis")
    bare_stack.redis.start()
    expect(page.locator(".chat")).to_contain_text("Its workers are busy with other runs")
    ledger.release("slot")
    expect(page.locator(".reply")).to_have_text("Hello.")
    expect(workers).to_contain_text("Alive")


def test_the_agents_page_follows_rules_and_shows_a_workers_errors_only_to_admins(
    engine, bare_stack, visit, tmp_path
):
    folder = tmp_path / "broken"
    folder.mkdir()
    (folder / "tenant.py").write_text(NEEDS_CONTEXT)
    (folder / "shop.py").write_text("raise OSError('No route to postgres://shop:hunter2@db/shop')")
    bare_stack.env["HITL_AGENTS"] += f",{folder}"
    bare_stack.start()
    admin, requester = visit("ada", "/agents/"), visit("rita", "/agents/")
    expect(admin.locator("main")).to_contain_text("No route to postgres://shop:[redacted]@db/shop")
    expect(admin.locator("[data-key=agent-tenant]")).to_contain_text("KeyError: 'tenant'")
    expect(requester.locator("[data-key=agent-tenant]")).to_contain_text("It reads a run’s context")
    assert not re.search("No route|KeyError", requester.content())

    puppet = admin.get_by_label("Activities of puppet")
    lookup, refund = (puppet.get_by_role("row", name=f"Shop.{name}") for name in ("lookup", "refund"))
    expect(lookup).to_contain_text("Runs at once")
    expect(refund).to_contain_text("Needs approval")
    engine.rule("require", name="Check lookups", tool="Shop.lookup")
    engine.rule("allow", "args.amount < 100", "Small refunds", tool="Shop.refund")
    expect(lookup).to_contain_text("Needs approval by “Check lookups”")
    expect(refund).to_contain_text("Allowed if args.amount < 100, by “Small refunds”")
    keep_pictures(admin, "agents")


@pytest.mark.databases("sqlite")
def test_a_prompt_opens_in_the_timeline_and_stays_open_as_the_run_goes_on(web, engine, visit):
    def look_up():
        raise LookupError("No order <b>A-1</b>")

    def factory():
        tools = [tool(look_up, "Orders"), tool(lambda: "Paid.", options={})]
        model = echoing(["I will look it up.", call("Orders.act")], call("Tool.act"), model="gpt-4.1")
        return Agent(tools=tools, rules=[Rule("Be brief.")], prompt_driver=model)

    run = engine.start_agent(factory)
    page = visit("audrey", f"/runs/{run.pk}/")
    page.locator("[data-kind=tool] summary").click()
    expect(page.locator("[data-kind=tool]")).to_contain_text("in look_up")
    turn = page.locator("[data-kind=model]").nth(1)
    turn.get_by_text("Model turn").click()
    turn.get_by_text("Prompt", exact=True).click()
    expect(turn).to_contain_text(
        re.compile(r"Be brief.*Result of Orders.act\s*No order <b>A-1</b>", re.DOTALL)
    )
    engine.decide(engine.request(run))
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    expect(turn.get_by_text("Result of")).to_be_visible()
    keep_pictures(page, "prompt")
