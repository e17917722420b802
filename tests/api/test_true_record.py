"""An outside agent that cannot tell how its action ends, or that ran something else than was approved."""

import json
from datetime import timedelta

import pytest

from hitl_console.audit import sealing
from hitl_console.base import clock
from hitl_console.core.history import erasure
from hitl_console.core.models import Action, Request
from hitl_console.core.outside import reports
from hitl_console.notifications import messages, outbox
from hitl_console.notifications.models import Destination
from tests.api.calls import refusal
from tests.api.test_outside_requests import page_of, started
from tests.web.visiting import visitor, words

on_sqlite = pytest.mark.databases("sqlite")
CALL = {"tool": "Bash", "arguments": {"command": "make test"}, "summary": "$ {command}"}


def an_hour_later(monkeypatch):
    monkeypatch.setattr(clock, "offset", clock.offset + timedelta(minutes=61))
    return reports.ask_about_unreported()


@on_sqlite
def test_an_unknown_outcome_says_why_asks_nobody_and_gives_way_to_a_result(asker, decider, cast, monkeypatch):
    request, why = started(asker, decider), "It went on in the background."
    for _ in range(2):
        reply = asker.act(request, "finish", status="unknown", result=why)
        assert reply.json()["execution"] == {"status": "unknown", "result": why}
    assert sealing.events().filter(kind="action.unknown").count() == 1
    assert words(page_of(cast, request)).count(why) == 1
    assert why in words(visitor(cast, "ada").get("/history/"))
    assert (an_hour_later(monkeypatch), decider.pending()) == (0, [])

    assert asker.act(request, "finish", result="Done.").json()["execution"]["status"] == "succeeded"
    assert why not in words(page_of(cast, request)) + words(visitor(cast, "ada").get("/history/"))
    assert refusal(asker.act(request, "finish", status="unknown")) == (409, "already_finished")
    assert refusal(asker.act(asker.ask(), "finish", status="unknown")) == (409, "not_started")


@on_sqlite
def test_an_unknown_outcome_does_not_silence_a_recovery(asker, decider, monkeypatch):
    request = started(asker, decider)
    assert an_hour_later(monkeypatch) == 1
    asker.act(request, "finish", status="unknown")
    [recovery] = decider.pending()
    decider.decide(recovery, "mark_done")
    assert asker.act(request, "finish", status="unknown").json()["execution"]["status"] == "succeeded"


def test_other_arguments_are_recorded_and_alert_people_once(asker, decider, cast):
    request = started(asker, decider, **CALL)
    channel = Destination.objects.create(
        name="Ops", medium="channel", topics=["new"], secret_url="json://unused", cursor=0
    )
    ran = {"command": "DB_PASSWORD=swordfish99 make deploy"}
    asker.act(request, "finish", status="unknown", arguments=ran)
    reply = asker.act(request, "finish", result="Signed in with swordfish99", arguments=ran)
    assert reply.json()["execution"] == {"status": "succeeded", "result": "Signed in with [redacted]"}

    [alert] = decider.pending()
    said = "This ran in place of an approved call: $ DB_PASSWORD=[redacted] make deploy"
    assert alert["summary"] == said
    assert refusal(asker.act(alert, "cancel")) == (409, "belongs_to_console")
    events = [event.data for event in sealing.events()]
    outbox.collect(channel)
    assert (
        "This ran in place of an approved call" in messages.compose(channel, channel.deliveries.all()).title
    )
    admin = visitor(cast, "ada")
    for page in (
        page_of(cast, request),
        admin.get("/history/"),
        admin.get(f"/history/requests/{request['id']}/"),
    ):
        assert "Other arguments ran than were approved" in words(page)
        assert "make deploy" in words(page)
        assert "swordfish99" not in words(page)
    assert "nobody approved them" in words(page_of(cast, alert))
    assert "swordfish99" not in json.dumps(events)

    assert decider.decide(alert, "answer", answer="I have checked it").status_code == 200
    assert decider.read(request)["execution"]["result"] == "Signed in with [redacted]"

    erasure.erase_request(actor=cast.actor("ada"), request_id=request["id"])
    assert Action.objects.get().ran_with == {}
    kept = [*Request.objects.values("summary", "arguments"), *(event.data for event in sealing.events())]
    assert "make deploy" not in str(kept)
    assert "Other arguments ran" in words(page_of(cast, request))


@on_sqlite
def test_the_approved_arguments_alert_nobody_and_an_ignored_edit_does(asker, decider):
    edited = {"command": "make lint"}
    for ran, alerts in ((edited, 0), (CALL["arguments"], 1)):
        request = asker.ask(**CALL)
        decider.decide(request, "approve", arguments=edited)
        asker.act(request, "start")
        assert asker.act(request, "finish", arguments=ran).status_code == 200
        assert len(decider.pending()) == alerts


@on_sqlite
def test_an_alert_goes_to_the_approvals_team_and_keeps_its_redactions(asker, admin):
    arguments = {"card": "4242-marker", "to": "a"}
    request = started(asker, admin, arguments=arguments, redact=["card"], team="finance")
    ran = {"card": "5555-marker", "to": "4242-marker"}
    reply = asker.act(request, "finish", result="Charged 5555-marker", arguments=ran)
    assert reply.json()["execution"]["result"] == "Charged [redacted]"
    [alert] = admin.pending()
    assert (alert["stages"][0]["teams"], alert["arguments"]) == (
        ["finance"],
        dict.fromkeys(arguments, "[redacted]"),
    )
