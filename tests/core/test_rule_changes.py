"""A new or changed require rule binds what already waits, and what is approved but not started."""

from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import BaseModel, field_validator

from hitl_console.base import clock
from hitl_console.base.errors import Conflict, NotFound
from hitl_console.core import rules
from hitl_console.core.outside import claims
from hitl_console.core.requests import rule_changes, tightening
from tests.support import ledger
from tests.support.agents import calling, crashing
from tests.support.engine import decide, do, refund
from tests.web.helpers import ask, events

TWO_IN_FINANCE = {"team": "finance", "min_approvals": 2}
on_sqlite = pytest.mark.databases("sqlite")


def paid():
    return [entry["amount"] for entry in ledger.read("refund")]


def fresh(row):
    row.refresh_from_db()
    return row


def change(cast, rule, **fields):
    spec = replace(rules.spec_of(rule), **fields)
    return rules.change_rule(actor=cast.actor("ada"), rule_id=rule.pk, spec=spec)


@pytest.fixture(params=["reached", "not reached"])
def reach(request, monkeypatch):
    """Whether the rule gets to each request before its action starts."""
    if request.param == "not reached":
        monkeypatch.setattr(rule_changes, "_AT_ONCE", 0)
    return request.param


def test_a_waiting_request_takes_the_new_terms_at_once(engine, cast):
    large, small = engine.ask(refund(900)), engine.ask(refund(5))
    engine.rule("require", "args.amount > 500", name="Incident", **TWO_IN_FINANCE)

    assert (fresh(large).teams, large.min_approvals) == (("finance",), 2)
    assert [rule["name"] for rule in large.rules] == ["Incident"]
    assert (fresh(small).teams, small.rules) == ((), [])
    assert [event.request_id for event in events("request.tightened")] == [large.pk]
    with pytest.raises(NotFound):
        decide(cast.actor("olive"), large)
    assert engine.decide(large, by="fay").is_pending
    engine.decide(large, by="finn")
    assert paid() == [900]


def test_an_unused_approval_that_falls_short_is_asked_again_with_its_edit_and_a_fresh_deadline(
    engine, cast, reach
):
    first = engine.ask(refund(900), gate={"expires_in": 3600, "min_approvals": 2})
    engine.decide(first, arguments={"order": "A-1", "amount": 700})
    clock.offset += timedelta(minutes=59)
    decide(cast.actor("oscar"), first)
    engine.rule("require", **TWO_IN_FINANCE)
    assert fresh(first).action_status == ("skipped" if reach == "reached" else "not_started")
    engine.work()

    again = engine.request(first.run)
    assert (paid(), fresh(first).action_status) == ([], "skipped")
    assert (again.arguments["amount"], again.teams) == (700, ("finance",))
    assert again.expires_at - again.created_at == timedelta(hours=1)
    engine.decide(again, by="fay")
    engine.decide(again, by="finn")
    assert paid() == [700]


@pytest.mark.parametrize(
    ("terms", "is_void"),
    [
        ({"team": "legal"}, True),
        ({"min_approvals": 2}, True),
        ({"risk": "high"}, True),
        ({"forbid_self_approval": True}, True),
        ({"use_within": timedelta(minutes=1)}, True),
        ({"team": "finance", "use_within": timedelta(hours=1), "expires_in": timedelta(seconds=1)}, False),
        ({}, False),
    ],
)
@on_sqlite
def test_each_term_binds_an_approval_from_outside(engine, cast, reach, terms, is_void):
    request = ask(cast, on_behalf_of="fay", rejoin=True)
    decide(cast.actor("fay", via="token"), request)
    clock.offset += timedelta(minutes=5)
    engine.rule("require", **terms)
    if is_void:
        with pytest.raises(Conflict) as refusal:
            claims.start(actor=cast.actor("rita"), request_id=request.pk)
        assert refusal.value.code == "approval_void"
    else:
        assert claims.start(actor=cast.actor("rita"), request_id=request.pk).action_status == "running"


@on_sqlite
def test_the_same_call_does_not_rejoin_its_void_approval(engine, cast):
    request = decide(cast.actor("olive"), ask(cast, rejoin=True))
    engine.rule("require", **TWO_IN_FINANCE)
    again = ask(cast, rejoin=True)
    assert (again.pk != request.pk, again.status, again.min_approvals) == (True, "pending", 2)


@on_sqlite
def test_a_worker_reaches_what_the_admins_save_did_not(engine, cast, monkeypatch):
    monkeypatch.setattr(rule_changes, "_AT_ONCE", 1)
    waiting = [ask(cast) for _ in range(3)]
    rule = engine.rule("require", **TWO_IN_FINANCE)
    assert [fresh(each).min_approvals for each in waiting] == [2, 1, 1]
    clock.offset += timedelta(seconds=5)
    rule_changes.catch_up()
    assert [fresh(each).min_approvals for each in waiting] == [2, 2, 2]
    assert (fresh(rule).unapplied_since, len(events("request.tightened"))) == (None, 3)


@on_sqlite
def test_a_rule_that_is_switched_on_or_changed_binds_and_never_loosens(engine, cast):
    request = ask(cast, terms={"expires_in": timedelta(days=2)})
    rule = engine.rule("require", enabled=False, min_approvals=3, expires_in=timedelta(hours=1))
    assert fresh(request).min_approvals == 1
    rule = change(cast, rule, enabled=True)
    assert fresh(request).min_approvals == 3
    assert request.expires_at <= clock.now() + timedelta(hours=1)
    change(cast, rule, min_approvals=2)
    assert fresh(request).min_approvals == 3


@pytest.mark.parametrize(("own", "teams"), [(None, ("finance",)), ("legal", ("legal", "finance"))])
@on_sqlite
def test_a_rule_that_names_another_team_hands_its_requests_over(engine, cast, own, teams):
    rule = engine.rule("require", team="legal")
    request = ask(cast, terms={"team": own})
    change(cast, rule, team="finance")
    assert fresh(request).teams == teams


@on_sqlite
def test_a_reassignment_outlasts_the_rules_that_the_admin_knew_but_not_a_new_one(engine, cast):
    rule = engine.rule("require", team="finance")
    request = ask(cast)
    tightening.reassign(actor=cast.actor("ada"), request_id=request.pk, team="legal")
    change(cast, rule, name="Renamed")
    assert fresh(request).teams == ("legal",)
    engine.rule("require", team="finance")
    assert fresh(request).teams == ("legal", "finance")


class Target(BaseModel):
    env: str

    @field_validator("env")
    @classmethod
    def lower(cls, value):
        return value.lower()


@pytest.mark.parametrize("effect", ["require", "deny"])
@on_sqlite
def test_a_later_rule_also_judges_the_call_as_the_tool_reads_it(engine, cast, effect):
    ran = []
    agent = calling(crashing(ran, 0), schema=Target, args={"env": "PROD"}, options={})
    request = engine.request(engine.start_agent(agent))
    decide(cast.actor("olive"), request)
    engine.rule(effect, 'args.env == "prod"', **(TWO_IN_FINANCE if effect == "require" else {}))
    engine.work()
    assert (ran, fresh(request).action_status) == ([], "skipped")


@pytest.mark.parametrize("rule_comes", ["before the recovery", "while it waits", "after the retry is chosen"])
@on_sqlite
def test_running_a_cut_off_action_again_takes_what_the_rule_demands(engine, cast, rule_comes):
    entered = []
    run = engine.decide(engine.request(engine.start_agent(calling(crashing(entered), options={})))).run
    if rule_comes != "before the recovery":
        engine.advance(minutes=1)
    if rule_comes == "after the retry is chosen":
        decide(cast.actor("olive"), engine.request(run), "retry")
    engine.rule("require", expires_in=timedelta(hours=1), **TWO_IN_FINANCE)
    engine.advance(minutes=1)

    recovery = engine.request(run)
    assert (recovery.kind, recovery.teams, recovery.expires_at) == ("recovery", ("finance",), None)
    engine.decide(recovery, "retry", by="fay")
    assert len(entered) == 1
    assert (engine.decide(recovery, "retry", by="finn").run.status, len(entered)) == ("succeeded", 2)


@on_sqlite
def test_what_a_tool_asks_by_itself_keeps_its_terms(engine):
    request = engine.ask(do("ship", order="A-1"))
    engine.rule("require", tool="Shop.ship", **TWO_IN_FINANCE)
    assert (fresh(request).source, request.teams) == ("confirm", ())


@on_sqlite
def test_a_require_rule_locks_no_waiting_question(engine, cast, monkeypatch):
    call, locked = ask(cast), []
    ask(cast, kind="question", summary="Which?")
    lock = rule_changes.lock_request
    monkeypatch.setattr(rule_changes, "lock_request", lambda pk: locked.append(pk) or lock(pk))
    engine.rule("require", "", **TWO_IN_FINANCE)
    assert locked == [call.pk]
