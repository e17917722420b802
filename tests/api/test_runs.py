from datetime import timedelta
from uuid import UUID

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core.history import erasure
from hitl_console.core.models import Request
from tests.api.calls import at_once, refusal
from tests.support import ledger
from tests.support.engine import do, puppet_context, refund

on_sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
def waiting(engine, asker):
    """Starts a puppet through the API, and gives the run and its pending request."""

    def start(*script, gate=None):
        body = {"agent": "puppet", "input": "Do it.", "context": puppet_context(*script, gate=gate)}
        path = f"/runs/{asker.made('/runs', body)['id']}"
        engine.work()
        run = asker.get(path).json()
        return run, asker.get(f"/requests/{run['pending_requests'][0]}").json()

    return start


def test_a_run_is_started_edited_approved_and_followed_up(engine, waiting, asker, decider):
    run, request = waiting(refund(50))
    assert set(run) == {
        *("id", "agent", "status", "input", "context", "conversation_id", "pending_requests"),
        *("output", "output_cut_short", "error", "created_at", "finished_at"),
    }
    assert (run["status"], run["output"], request["run_id"]) == ("waiting", None, run["id"])
    follow_up = {"agent": "puppet", "input": "More", "conversation_id": run["conversation_id"]}
    busy = asker.post("/runs", json=follow_up)
    assert (*refusal(busy), busy.json()["run_id"]) == (409, "conversation_busy", run["id"])

    wrong = decider.decide(request, "approve", arguments={"order": "A-1", "amount": "x"})
    assert (*refusal(wrong), list(wrong.json()["fields"])) == (422, "invalid_arguments", ["amount"])
    assert decider.decide(request, "approve", arguments={"order": "A-1", "amount": 30}).json()["version"] == 2
    engine.work()
    run = asker.get(f"/runs/{run['id']}").json()
    assert (run["status"], run["pending_requests"]) == ("succeeded", [])
    assert [entry["amount"] for entry in ledger.read("refund")] == [30]
    assert asker.read(request)["execution"] == {"status": "succeeded", "result": "Refunded 30 on A-1."}
    assert asker.made("/runs", follow_up)["conversation_id"] == run["conversation_id"]


@on_sqlite
def test_a_follow_up_can_start_while_a_turn_waits(engine, waiting, asker):
    run, _ = waiting()
    body = {"agent": "puppet", "context": puppet_context("Soon."), "conversation_id": run["conversation_id"]}
    asker.made("/runs", {**body, "while_waiting": True})
    engine.work()
    turns = asker.everything("/runs", conversation_id=run["conversation_id"])
    assert [(turn["status"], turn["output"]) for turn in turns] == [("waiting", None), ("succeeded", "Soon.")]


@on_sqlite
def test_a_run_is_cancelled_and_retried_only_by_its_owner(engine, waiting, asker, decider, stranger):
    run, request = waiting()
    path = f"/runs/{run['id']}"
    assert refusal(stranger.get(path)) == refusal(stranger.post(f"{path}/cancel")) == (404, "not_found")
    assert stranger.everything("/runs") == stranger.everything("/requests") == []
    assert refusal(decider.post(f"{path}/cancel")) == (403, "not_your_run")
    assert refusal(asker.post(f"{path}/retry")) == (409, "not_retryable")
    assert (
        refusal(asker.act(request, "cancel"))
        == refusal(asker.act(request, "start"))
        == (409, "belongs_to_run")
    )
    assert asker.post(f"{path}/cancel").json()["status"] == "cancelled"
    assert refusal(decider.decide(request, "approve")) == (409, "request_cancelled")
    assert asker.post(f"{path}/retry").json()["status"] == "queued"
    assert refusal(asker.post("/runs", json={"agent": "nobody", "input": "Hi"})) == (422, "unknown_agent")


@on_sqlite
def test_questions_take_text_a_choice_or_a_form(engine, waiting, asker):
    _, choice = waiting(do("AskUserTool.ask_user", question="Which?", choices=["Monza", "Spa"]))
    assert refusal(asker.decide(choice, "approve")) == (422, "invalid_action")
    assert refusal(asker.decide(choice, "answer", answer="Imola")) == (422, "invalid_answer")
    assert asker.decide(choice, "answer", answer=" spa ").json()["answer"] == "Spa"
    _, form = waiting(do("ask_form"))
    assert (form["kind"], form["schema"]["required"]) == ("question", ["name", "boxes"])
    assert asker.decide(form, "answer", answer={"name": "Ann", "boxes": 2}).json()["status"] == "answered"


@on_sqlite
def test_a_token_cannot_approve_beyond_its_roles_teams_or_at_high_risk(asker, decider, caller):
    request = asker.ask()
    assert refusal(asker.decide(request, "approve")) == (403, "role_required")
    narrowed_admin = caller("ada", "requester")
    assert refusal(narrowed_admin.decide(narrowed_admin.ask(), "approve")) == (403, "role_required")
    assert refusal(caller("audrey").decide(request, "approve")) == (403, "role_required")
    assert refusal(decider.decide(asker.ask(team="finance"), "approve")) == (404, "not_found")
    assert refusal(decider.decide(asker.ask(risk="high"), "approve")) == (403, "recent_sign_in_required")
    assert refusal(decider.decide(request, "approve", version=2)) == (409, "version_changed")


def test_racing_decisions_have_one_winner(asker, decider, admin):
    request = asker.ask()
    replies = at_once([lambda: decider.decide(request, "approve"), lambda: admin.decide(request, "deny")])
    won, lost = sorted(replies, key=lambda reply: reply.status_code)
    assert refusal(lost) == (409, "already_decided")
    assert asker.read(request)["status"] == won.json()["status"]


@on_sqlite
def test_votes_are_those_that_still_count_and_notes_stay_from_the_agent(cast, asker, caller):
    fay, finn = caller("fay"), caller("finn")
    request = asker.ask(team="finance", min_approvals=2)
    [vote] = fay.decide(request, "approve", note="Checked").json()["votes"]
    assert (vote["user"], vote["via"], vote["note"]) == ("fay", "token", "Checked")
    assert asker.read(request)["votes"] == [{**vote, "note": None}]
    edited = finn.decide(request, "approve", arguments={"order": "A-1", "amount": 1}).json()
    assert (edited["status"], [vote["user"] for vote in edited["votes"]]) == ("pending", ["finn"])
    users.change_user(actor=SHELL, user_id=cast.user("finn").pk, roles=[], teams=[], is_active=True, email="")
    assert asker.read(request)["votes"] == []


def test_reading_a_run_expires_its_request(waiting, asker, pass_time):
    run, _ = waiting(gate={"expires_in": 60})
    pass_time(61)
    run = asker.get(f"/runs/{run['id']}").json()
    assert (run["status"], run["pending_requests"]) == ("queued", [])


def test_lists_are_filtered(waiting, asker):
    (first, request), (second, _) = waiting(), waiting()
    asker.post(f"/runs/{second['id']}/cancel")
    assert asker.everything("/runs", status="waiting", agent=" Puppet") == [first]
    assert asker.everything("/runs", agent="other") == []
    assert asker.everything("/requests", run_id=first["id"].upper()) == asker.pending() == [request]
    for params in ({"status": "done"}, {"limit": 201}, {"limit": 0}, {"agent": "\x00"}):
        assert refusal(asker.get("/runs", params=params)) == (422, "invalid")


def test_requests_are_filtered_by_names_as_rules_match_them(waiting, asker, stranger):
    waiting(do("AskUserTool.ask_user", question="Which?"))
    names = [
        ("Élan", "Shop", "refund"),
        ("élan", "shop", "look"),
        ("b", "Shop.refund", ""),
        ("b", "Shopping", ""),
    ]
    ids = [asker.ask(agent=agent, tool=tool, activity=activity)["id"] for agent, tool, activity in names]
    for filters, expected in [
        ({"agent": "nobody"}, []),
        ({"tool": "refund"}, []),
        ({"tool": "Sho%"}, []),
        ({"agent": " ÉLAN "}, [0, 1]),
        ({"tool": "ＳＨＯＰ"}, [0, 1]),
        ({"tool": "shop.Refund"}, [0, 2]),
        ({"tool": "shop.refund", "agent": "B"}, [2]),
        ({"kind": "approval"}, [0, 1, 2, 3]),
        ({"kind": "question", "agent": "b"}, []),
    ]:
        found = asker.everything("/requests", limit=1, **filters)
        assert [request["id"] for request in found] == [ids[at] for at in expected], filters
    assert [request["agent"] for request in asker.everything("/requests", kind="question")] == ["puppet"]
    assert stranger.everything("/requests", agent="b") == []


@on_sqlite
def test_a_run_needs_no_input(engine, asker):
    for body in ({}, {"input": None}, {"input": ""}):
        assert asker.made("/runs", {"agent": "puppet", **body})["input"] == ""


def test_paging_misses_nothing_when_times_tie_and_rows_leave(asker, decider):
    made = [asker.ask() for _ in range(7)]
    Request.objects.filter(pk__in=[row["id"] for row in made[:5]]).update(
        created_at=clock.now() - timedelta(1)
    )
    in_order = sorted(row["id"] for row in made[:5]) + [row["id"] for row in made[5:]]
    page = asker.get("/requests", params={"status": "pending", "limit": 2}).json()
    for request in page["items"]:
        decider.decide(request, "deny")
    rest = asker.everything("/requests", status="pending", limit=2, cursor=page["next_cursor"])
    assert [row["id"] for row in page["items"] + rest] == in_order
    assert asker.get("/requests", params={"limit": 7}).json()["next_cursor"] is None
    assert refusal(asker.get("/runs", params={"cursor": page["next_cursor"]})) == (422, "invalid_cursor")


@on_sqlite
def test_an_erased_run_still_reads(cast, waiting, asker, admin):
    run, request = waiting(refund(order="private"))
    asker.post(f"/runs/{run['id']}/cancel")
    erasure.erase_run(actor=cast.actor("ada"), run_id=UUID(run["id"]))
    for path in ("/runs", f"/requests/{request['id']}", "/audit"):
        response = admin.get(path)
        assert response.status_code == 200
        assert "private" not in response.text


@on_sqlite
def test_deciding_and_listing_take_few_queries(waiting, asker, decider):
    def queries(call):
        with CaptureQueriesContext(connection) as captured:
            assert call().status_code == 200
        return len(captured)

    _, request = waiting()
    decider.pending()
    assert 0 < queries(lambda: decider.decide(request, "approve")) <= 17
    short = [queries(lambda path=path: decider.get(path)) for path in ("/requests", "/runs")]
    for _ in range(3):
        decider.decide(waiting()[1], "approve")
    assert [queries(lambda path=path: decider.get(path)) for path in ("/requests", "/runs")] == short
