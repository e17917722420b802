import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import timedelta
from functools import partial

import pytest
from django.db import connections

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.audit import sealing
from hitl_console.audit.verify import verify
from hitl_console.base import clock
from hitl_console.base.errors import Conflict, Forbidden, Invalid, NotFound, Problem
from hitl_console.core import access, runs
from hitl_console.core.requests import bulk, deadlines, tightening
from tests.support import ledger
from tests.support.engine import decide, refund, start_puppet

FINANCE_PAIR = {"team": "finance", "min_approvals": 2}


def race(*moves):
    """What each move gave or raised, all made at the same moment."""
    barrier = threading.Barrier(len(moves))

    def make(move):
        barrier.wait()
        try:
            return move()
        except Problem as problem:
            return problem
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(moves)) as pool:
        return list(pool.map(make, moves))


def test_racing_operators_and_a_doubled_wake_up_give_one_outcome(engine, cast):
    def wake_up(run_id):
        if attempt := engine.runner.claim(run_id, ["puppet"]):
            engine.runner.work_on(attempt, copy_context())

    for _ in range(8):
        request = engine.ask()
        results = race(
            partial(decide, cast.actor("olive"), request),
            partial(decide, cast.actor("oscar"), request, "deny"),
        )
        (loser,) = [result for result in results if isinstance(result, Conflict)]
        race(*[partial(wake_up, request.run_id)] * 2)
        request.refresh_from_db()
        assert f"already {request.status} by {request.decided_by}" in loser.message
        executions = [entry for entry in ledger.read("refund") if entry["run"] == str(request.run_id)]
        assert (len(executions), request.votes.count()) == (request.status == "approved", 1)
        assert request.run.status == "succeeded"
    assert verify().fault == ""


def test_a_decision_racing_the_deadline_and_a_cancel_has_one_outcome(engine, cast):
    for _ in range(8):
        request = engine.ask(gate={"expires_in": 60})

        def expire():
            clock.offset += timedelta(minutes=1)
            deadlines.apply_due()

        cancel = partial(runs.cancel_run, actor=cast.actor("rita"), run_id=request.run_id)
        decided, *_ = race(partial(decide, cast.actor("olive"), request), expire, cancel)
        engine.work()
        request.refresh_from_db()
        closings = sealing.events().filter(
            request_id=request.pk, outcome__in=["approved", "expired", "cancelled"]
        )
        assert [event.outcome for event in closings] == [request.status]
        assert isinstance(decided, Conflict) == (request.status != "approved")
    assert ledger.read("refund") == []


def test_racing_votes_fill_a_quorum_only_with_distinct_people(engine, cast):
    request = engine.ask(gate=FINANCE_PAIR)
    results = race(*[partial(decide, cast.actor("fay"), request)] * 3)
    assert sorted(getattr(result, "code", "counted") for result in results) == [
        "already_voted",
        "already_voted",
        "counted",
    ]
    race(partial(decide, cast.actor("finn"), request), partial(decide, cast.actor("ada"), request))
    engine.work()
    assert (request.votes.count(), len(ledger.read("refund"))) == (2, 1)


def test_racing_follow_ups_let_one_into_the_conversation(engine, cast):
    first = engine.start("Hello.")
    results = race(*[partial(start_puppet, cast.actor("rita"), conversation_id=first.conversation_id)] * 4)
    assert sorted(getattr(result, "code", "started") for result in results) == [
        *["conversation_busy"] * 3,
        "started",
    ]


def test_expiry_holds_at_the_moment_of_deciding_with_no_worker_alive(engine, cast):
    request = engine.ask(gate={"expires_in": 60})
    clock.offset += timedelta(seconds=61)
    with pytest.raises(Conflict, match="has expired"):
        decide(cast.actor("olive"), request)
    request.refresh_from_db()
    assert request.status == "expired"
    engine.work()
    assert ledger.told() == ["This call was not run. Nobody approved it before its deadline."]


def test_one_denial_ends_a_quorum(engine):
    request = engine.decide(engine.ask(gate=FINANCE_PAIR), by="fay")
    assert engine.decide(request, "deny", by="finn").status == "denied"


def test_an_edit_voids_other_votes_and_refuses_those_who_saw_the_old_version(engine):
    request = engine.decide(engine.ask(gate={**FINANCE_PAIR, "expires_in": 60}), by="fay")
    deadline = request.expires_at
    engine.decide(request, by="finn", arguments={"order": "A-1", "amount": 70})
    assert (request.status, request.version, request.summary) == ("pending", 2, "Refund 70 on A-1")
    assert (request.original_arguments["amount"], request.expires_at) == (50, deadline)
    with pytest.raises(Conflict, match="edited this request"):
        engine.decide(request, by="fay", version=1)
    engine.decide(request, by="fay")
    assert [entry["amount"] for entry in ledger.read("refund")] == [70]
    edit = sealing.events().get(kind="request.edited").data
    assert (edit["before"]["amount"], edit["after"]["amount"]) == (50, 70)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("gate", "fields", "message"),
    [
        ({}, {"arguments": {"order": "A-1", "amount": "many"}}, "amount: 'many' is not of type 'integer'"),
        ({}, {"arguments": {"order": "A-1", "amount": True}}, "amount: True is not of type 'integer'"),
        ({}, {"arguments": {"amount": 5}}, "order: 'order' is a required property"),
        ({}, {"arguments": {"order": "A-1", "amount": 5, "tool": "Other"}}, "tool cannot be edited"),
        ({"editable": False}, {"arguments": {"order": "A-1", "amount": 5}}, "amount cannot be edited"),
        ({"editable": ["amount"]}, {"arguments": {"order": "B", "amount": 5}}, "order cannot be edited"),
        ({}, {"feedback": "x" * 100_001}, "the limit is 100,000"),
        ({}, {"note": "a\x00b"}, "U\\+0000 in the note"),
        ({}, {"action": "answer", "answer": "yes"}, "takes approve or deny"),
        ({}, {"action": "deny", "arguments": {}}, "Only an approval can edit"),
    ],
)
def test_a_bad_decision_is_refused_by_name_and_changes_nothing(engine, gate, fields, message):
    request = engine.ask(gate=gate)
    events = sealing.events().count()
    with pytest.raises(Invalid, match=message):
        engine.decide(request, **fields)
    request.refresh_from_db()
    assert (request.status, request.version, sealing.events().count()) == ("pending", 1, events)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("options", "voter", "via", "refusal"),
    [
        ({}, "olive", "token", None),
        ({}, "rita", "page", "role_required"),
        ({}, "audrey", "page", "role_required"),
        ({}, "rex", "page", "not_found"),
        ({"gate": {"team": "finance"}}, "lee", "page", "not_found"),
        ({"gate": {"team": "finance"}}, "ada", "page", None),
        ({"by": "ada"}, "ada", "page", None),
        ({"by": "ada", "gate": {"risk": "high"}}, "ada", "page", "self_approval"),
        ({"by": "ada", "gate": {"min_approvals": 2}}, "ada", "page", "self_approval"),
        ({"on_behalf_of": " Olive", "gate": {"risk": "high"}}, "olive", "page", "self_approval"),
        ({"gate": {"risk": "high"}}, "olive", "token", "recent_sign_in_required"),
        ({"gate": {"risk": "high"}}, "ada", "command", "recent_sign_in_required"),
        ({"gate": {"risk": "high"}}, "olive", "page", None),
    ],
)
def test_who_may_approve(engine, cast, options, voter, via, refusal):
    request = engine.ask(**options)
    if refusal is None:
        assert decide(cast.actor(voter, via), request).votes.get().via == via
        return
    with pytest.raises((Forbidden, NotFound)) as refused:
        decide(cast.actor(voter, via), request)
    assert refused.value.code == refusal


def test_bulk_gives_each_request_its_own_result_and_approves_no_high_risk(engine, cast):
    plain, risky = engine.ask(refund(amount=1)), engine.ask(gate={"risk": "high"})
    gone = engine.decide(engine.ask(), "deny")
    seen = [(request.pk, 1) for request in (plain, risky, gone)]
    results = bulk.decide_many(actor=cast.actor("olive"), seen=seen, action="approve")
    assert [getattr(result, "code", "ok") for result in results.values()] == [
        "ok",
        "recent_sign_in_required",
        "already_decided",
    ]


def test_an_approval_lapses_when_its_voter_loses_the_role_before_the_start(engine, cast):
    request = engine.ask()
    decide(cast.actor("olive"), request)
    users.change_user(
        actor=SHELL, user_id=cast.user("olive").pk, roles=[], teams=[], is_active=True, email=""
    )
    engine.work()
    again = engine.request(request.run)
    assert ledger.read("refund") == []
    engine.decide(again, by="oscar")
    assert len(ledger.read("refund")) == 1


def test_a_request_with_too_few_eligible_people_is_flagged_and_can_be_reassigned(engine, cast):
    request = engine.ask(refund(), gate={"team": "nobody", "min_approvals": 2})
    assert access.is_understaffed(request, access.potential_deciders())
    with pytest.raises(Forbidden):
        tightening.reassign(actor=cast.actor("fay"), request_id=request.pk, team="finance")
    request = tightening.reassign(actor=cast.actor("ada"), request_id=request.pk, team="Finance")
    assert not access.is_understaffed(request, access.potential_deciders())
    assert engine.decide(engine.decide(request, by="fay"), by="finn").action_status == "succeeded"


def test_what_lists_show_is_what_sockets_are_told(engine, cast):
    engine.rule(
        "require", "args.amount == 1", team="finance", escalate_to="legal", escalate_after=timedelta(hours=1)
    )
    rows = [engine.ask(), engine.ask(refund(1)), engine.ask(gate={"team": "legal"}, by="rex")]
    engine.advance(hours=2)
    for row in rows:
        row.refresh_from_db()
    seen = {}
    for name in ("ada", "audrey", "olive", "fay", "lee", "rita", "rex"):
        actor = cast.actor(name)
        seen[name] = [index for index, row in enumerate(rows) if access.can_see(actor, row)]
        assert set(access.visible_requests(actor)) == {rows[index] for index in seen[name]}
        assert set(access.visible_runs(actor)) == {rows[index].run for index in seen[name]}
        assert set(access.inbox_requests(actor)) == {row for row in rows if access.is_in_inbox(actor, row)}
    everything = [0, 1, 2]
    assert seen == {
        "ada": everything,
        "audrey": everything,
        "olive": [0],
        "fay": [0, 1],
        "lee": everything,
        "rita": [0, 1],
        "rex": [2],
    }


@pytest.mark.databases("sqlite")
def test_an_edit_on_a_reassigned_request_stays_reassigned(engine, cast):
    request = engine.ask(gate={"team": "finance"})
    tightening.reassign(actor=cast.actor("ada"), request_id=request.pk, team="legal")
    run = engine.decide(request, by="lee", arguments={"order": "A-1", "amount": 10}).run
    assert run.status == "succeeded", [r.teams for r in engine.pending(run)]
