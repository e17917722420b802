"""Work takes hours and waits take days here, so that the page's figures do not depend on real time."""

import re
from datetime import datetime, timedelta

import pytest
from django.utils.html import strip_tags
from griptape.structures import Agent

from hitl_console import ask, confirm, step
from hitl_console.base import clock
from hitl_console.core import runs
from hitl_console.core.models import Request, Step
from hitl_console.core.runs import holding
from hitl_console.engine.attempts.room import Room
from hitl_console.engine.exceptions import Superseded
from hitl_console.griptape.framework import new_runner
from hitl_console.testing import call
from tests.support.agents import calling, echoing, tool
from tests.support.engine import decide
from tests.web.visiting import visitor, words

pytestmark = pytest.mark.databases("sqlite")


def work(hours=1):
    clock.offset += timedelta(hours=hours)
    return "done"


def grant(cast, request):
    clock.offset += timedelta(days=1)
    if request.kind == "question":
        decide(cast.actor("ada"), request, "answer", answer="Yes")
    else:
        decide(cast.actor("ada"), request)


@pytest.fixture(params=["held", "parked"])
def finish(request, engine, cast, monkeypatch):
    """Runs an agent to its end. Each request is granted after a day; a parked run then queues for another."""

    def while_held(lease, waits):
        for waiting in Request.objects.filter(pk__in=waits):
            grant(cast, waiting)
        return set(waits)

    if request.param == "held":
        engine.runner = new_runner(engine.agents, room=Room(1, 600))
        monkeypatch.setattr(holding, "hold", while_held)

    def run_to_end(factory):
        run = engine.start_agent(factory)
        while run.is_active:
            grant(cast, engine.request(run))
            engine.advance(days=1)
            run.refresh_from_db()
        assert run.status == "succeeded", run.error
        assert (run.attempt == 1) == (request.param == "held")
        return run

    return run_to_end


def entries(cast, run, viewer="rita"):
    page = visitor(cast, viewer).get(f"/runs/{run.pk}/").text
    return re.findall(r'<li data-key="[^"]+" data-kind="(\w+)">(.*?)</li>', page, re.S)


def call_on_page(cast, run, name="Tool.act", viewer="rita"):
    """The call's duration and start, as the timeline gives them."""
    [html] = [html for kind, html in entries(cast, run, viewer) if kind == "tool" and f">{name}<" in html]
    started = re.search(r'Started <time datetime="([^"]+)"', html)
    took = re.search(r'<span class="figures">(.*?)</span>', html)[1]
    return took, started and datetime.fromisoformat(started[1])


def story(cast, run):
    return [" ".join(strip_tags(html).split()) for kind, html in entries(cast, run) if kind != "model"]


def test_a_gated_action_starts_after_its_approval_and_its_wait_is_not_its_duration(finish, cast):
    run = finish(calling(work, options={}))
    request = run.requests.get()
    took, started = call_on_page(cast, run)
    assert (took, started >= request.decided_at) == ("1h", True)
    assert run.steps.get(kind="tool").started_at >= request.decided_at

    # Earlier releases stored the time at which the call reached its gate.
    Step.objects.filter(kind="tool").update(started_at=request.created_at - timedelta(seconds=1))
    took, started = call_on_page(cast, run)
    assert (took, started >= request.decided_at) == ("1h", True)


def test_waits_in_the_middle_of_a_tool_are_left_out_and_its_steps_count_once(finish, cast):
    def body():
        step("before", work)
        confirm("Sure?")
        step("between", work)
        ask("Fast?")
        return work()

    run = finish(calling(body))
    took, started = call_on_page(cast, run)
    assert (took, started < run.requests.earliest("created_at").created_at) == ("3h", True)
    assert re.search(r"Its duration leaves out \dd of waiting", story(cast, run)[-1])


def test_an_older_releases_tool_that_confirmed_twice_leaves_out_both_waits(finish, cast):
    run = finish(calling(lambda: confirm("One?") and confirm("Two?") and work()))
    first = run.requests.earliest("created_at")
    Step.objects.filter(kind="tool").update(started_at=first.created_at)
    assert call_on_page(cast, run)[0] == "1h"


def test_a_call_leaves_out_the_waits_of_its_sub_agent(finish, cast):
    def delegate():
        confirm("Delegate?")
        inner = tool(work, name="Inner", options={"team": "legal"})
        Agent(tools=[inner], prompt_driver=echoing(call("Inner.act"))).run("Go")
        return work(2)

    run = finish(calling(delegate))
    assert [call_on_page(cast, run, name, "lee")[0] for name in ("Tool.act", "Inner.act")] == ["3h", "1h"]
    # Its result could quote what legal was asked.
    assert "tool" not in dict(entries(cast, run, "olive"))


def test_an_action_under_way_follows_its_approval(finish, cast):
    seen = []

    def body():
        # The page is read from inside the action, while it has a marker and no result.
        seen.extend(story(cast, Request.objects.get().run))
        return "done"

    finish(calling(body, options={}))
    assert [text.split()[0] for text in seen] == ["Asked:", "Approved", "Tool.act"]
    assert seen[-1].startswith("Tool.act Started")


def test_a_denied_call_has_no_start_and_no_duration(engine, cast):
    request = engine.ask()
    assert call_on_page(cast, engine.decide(request, "deny").run, "Shop.refund") == ("", None)


def dying_once():
    lives = iter([False, True])

    def body():
        work()
        if not next(lives):
            raise Superseded
        return "done"

    return body


@pytest.mark.databases("sqlite", "postgres")
@pytest.mark.parametrize(
    ("action", "said", "took"), [("retry", "Run it again.", "1h"), ("mark_done", "It was done.", "")]
)
def test_a_recovered_action_shows_its_crash_and_only_a_duration_that_is_known(
    engine, cast, action, said, took
):
    approval = engine.decide(engine.request(engine.start_agent(calling(dying_once(), options={}))))
    engine.advance(days=1)
    run = approval.run
    cut_off, queued, asked = story(cast, run)[2:]
    assert cut_off.startswith("Tool.act Outcome unknown")
    assert (queued.startswith("Run cut off"), "Did this finish?" in asked) == (True, True)

    clock.offset += timedelta(days=1)
    engine.decide(engine.request(run), action)
    assert (call_on_page(cast, run)[0], story(cast, run)[-2].endswith(said)) == (took, True)
    Step.objects.filter(kind="tool").update(started_at=approval.created_at)
    assert call_on_page(cast, run)[0] == took


def test_an_idempotent_action_that_ran_again_counts_only_the_try_that_ended(engine, cast):
    run = engine.start_agent(calling(dying_once(), options={"idempotent": True}))
    approval = engine.decide(engine.request(run))
    engine.advance(days=1)
    assert call_on_page(cast, run)[0] == "1h"
    Step.objects.filter(kind="tool").update(started_at=approval.created_at)
    assert call_on_page(cast, run)[0] == "1h"


def test_the_days_between_a_cancel_and_a_retry_are_shown_and_are_not_work(engine, cast):
    run = engine.start_agent(calling(lambda: confirm("Sure?") and ask("Fast?") and work()))
    engine.decide(engine.request(run))
    runs.cancel_run(actor=cast.actor("rita"), run_id=run.pk)
    assert "Tool.act Outcome unknown" in words(visitor(cast, "rita").get(f"/runs/{run.pk}/"))
    engine.advance(days=3)
    engine.retry(run)
    while run.is_active:
        grant(cast, engine.request(run))
        engine.advance(days=1)
        run.refresh_from_db()
    assert call_on_page(cast, run)[0] == "1h"
    assert re.search("Run cancelled by rita.*Run retried by rita", " ".join(story(cast, run)))
