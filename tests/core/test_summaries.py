"""After an edit, every summary describes the arguments that were decided."""

import re

import pytest
from schema import Schema

from hitl_console.audit import sealing
from tests.support.agents import calling
from tests.support.engine import decide
from tests.web.helpers import client_of, downloaded
from tests.web.visiting import ask

EDITED = "Refund $30 (edited: amount from 30 to 450)"


def summaries_since_the_edit(request):
    edit = sealing.events().get(kind="request.edited")
    events = sealing.events().filter(request_id=request.pk, seq__gte=edit.seq).order_by("seq")
    return {event.kind: event.data["summary"] for event in events}


@pytest.mark.parametrize(
    ("summary", "at_once"),
    [("Refund ${amount}", "Refund $450"), (lambda call: f"Refund ${call.args['amount']}", EDITED)],
)
def test_a_hosted_calls_vote_and_approval_name_the_new_amount(engine, summary, at_once):
    agent = calling(
        lambda amount: amount, {"amount": 30}, schema=Schema({"amount": int}), options={"summary": summary}
    )
    request = engine.decide(engine.request(engine.start_agent(agent)), arguments={"amount": 450})
    assert summaries_since_the_edit(request) == {
        **dict.fromkeys(["request.edited", "request.voted", "request.approved"], at_once),
        **dict.fromkeys(["request.rechecked", "action.started", "action.finished"], "Refund $450"),
    }


@pytest.mark.parametrize(("summary", "after"), [("Refund ${amount}", "Refund $450"), ("Refund $30", EDITED)])
def test_an_outside_agents_summary_and_preview_follow_the_edit(cast, summary, after):
    request = ask(cast, summary, arguments={"amount": 30}, preview="Balance: -30")
    request = decide(cast.actor("olive"), request, arguments={"amount": 450})
    assert {request.summary, *summaries_since_the_edit(request).values()} == {after}
    assert request.preview == "[Made before this edit: amount from 30 to 450]\nBalance: -30"
    rows = downloaded(client_of(cast.user("audrey")).get("/history/export.csv")).splitlines()
    assert after in next(row for row in rows if "request.approved" in row)


def test_a_second_edit_is_told_against_what_the_summary_was_written_for(cast):
    request = ask(cast, "Refund $30", arguments={"amount": 30}, min_approvals=3)
    for name, amount, summary in [("olive", 90, None), ("oscar", 450, EDITED), ("fay", 30, "Refund $30")]:
        request = decide(cast.actor(name), request, arguments={"amount": amount})
        assert summary in (None, request.summary)


def test_a_summary_made_again_shows_no_redacted_value(cast):
    arguments = {"amount": 30, "card": "4111-secret"}
    request = ask(cast, "{amount} to {card} (4111-secret)", arguments=arguments, redact=["card"])
    request = decide(cast.actor("olive"), request, arguments={**request.arguments, "amount": 450})
    assert request.summary == "450 to [redacted] ([redacted])"


FILE = "".join(f"setting_{number} = on\n" for number in range(1, 301))
FIXED = FILE.replace("_250 = on", "_250 = off")


def test_an_edit_deep_in_a_long_value_is_told_on_one_line_and_in_history(cast):
    edited = FIXED.replace("_290 = on", "_290 = never")
    request = ask(cast, "Write it", arguments={"content": FILE})
    request = decide(cast.actor("olive"), request, arguments={"content": edited})
    assert request.summary.startswith("Write it (edited: content at line 250 from ")
    assert ("\n" in request.summary, "setting_250 = off" in request.summary) == (False, True)
    assert "setting_249" not in request.summary
    audrey = client_of(cast.user("audrey"))
    for path, new in (
        ("/history/", "<ins>(.*?)</ins>"),
        (f"/history/requests/{request.pk}/", 'after">(.*?)</td>'),
    ):
        first, second = re.findall(new, audrey.get(path).text, re.S)[:2]
        assert ("setting_250 = off" in first, "setting_290 = never" in second) == (True, True)


def test_a_hosted_model_is_told_the_change_and_not_both_texts(engine):
    agent = calling(
        lambda content: "Written.", {"content": FILE}, schema=Schema({"content": str}), options={}
    )
    told = engine.decide(engine.request(engine.start_agent(agent)), arguments={"content": FIXED}).run.output
    assert "a person changed content at line 250 from " in told
    assert ("setting_250 = off" in told, "setting_100" in told) == (True, False)


def test_an_excerpt_shows_no_half_of_a_secret(cast):
    key = "ghp_" + "a1B2c3" * 6
    before = f"{FILE}key {key} mode slow\n{FILE}"
    request = ask(cast, "Write it", arguments={"content": before})
    edited = request.arguments["content"].replace("slow", "fast")
    request = decide(cast.actor("olive"), request, arguments={"content": edited})
    assert ("mode fast" in request.summary, "a1B2c3" in request.summary) == (True, False)
