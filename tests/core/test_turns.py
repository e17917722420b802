"""The stages of one gate or rule open in turn."""

from datetime import timedelta

import pytest

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.errors import Conflict, Forbidden, Invalid, NotFound
from hitl_console.core import access, overdue, rules
from hitl_console.core.requests import stages, tightening
from hitl_console.core.terms import declared_terms
from tests.support import ledger
from tests.web.helpers import ask, decide, events

on_sqlite = pytest.mark.databases("sqlite")
STAGES = [{"team": "legal"}, {"team": "finance", "min_approvals": 2}]


def require(name="Large refunds", **fields):
    return rules.create_rule(actor=SHELL, spec=rules.RuleSpec(name, "require", **fields))


def states(request):
    request.refresh_from_db()
    return [stage.status for stage in request.stages]


def announced():
    return [event.data["needs"] for event in events("request.stage_opened")]


def test_a_later_team_neither_sees_nor_decides_before_its_turn(engine):
    require(stages=STAGES)
    request = engine.ask()
    with pytest.raises(NotFound):
        engine.decide(request, by="fay")
    assert (request.team, states(request), announced()) == ("legal", ["open", "waiting"], [])
    engine.decide(request, by="lee")
    assert (request.team, request.min_approvals, announced()) == ("finance", 2, ["2 people in finance"])
    assert (engine.decide(request, by="fay").status, ledger.read("refund")) == ("pending", [])
    assert engine.decide(request, by="finn").action_status == "succeeded"
    assert (request.decided_by, len(announced())) == ("lee, fay, finn", 1)


@on_sqlite
def test_nobody_approves_two_stages_in_turn_not_even_an_admin(cast):
    request = decide(cast, ask(cast, terms={"stages": [{}, {}]}), by="ada")
    with pytest.raises(Conflict, match="already voted"):
        decide(cast, request, by="ada")
    assert decide(cast, request, by="olive").status == "approved"


@on_sqlite
def test_no_rule_approves_and_nobody_approves_their_own(cast):
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("Everything", "allow"))
    request = ask(cast, terms={"stages": [{}, {}]}, on_behalf_of="olive")
    with pytest.raises(Forbidden, match="someone else"):
        decide(cast, request, by="olive")


@on_sqlite
def test_stages_of_different_sources_are_open_together(cast):
    require(team="finance")
    request = ask(cast, terms={"stages": STAGES})
    assert states(decide(cast, request, by="fay")) == ["open", "waiting", "complete"]
    for voter in ("lee", "finn"):
        assert decide(cast, request, by=voter).status == "pending"
    assert decide(cast, request, by="ada").status == "approved"


@on_sqlite
def test_an_edit_in_a_later_stage_starts_them_all_again(cast):
    request = decide(cast, ask(cast, terms={"stages": STAGES}), by="lee")
    decide(cast, request, by="fay", arguments={"amount": 3000})
    assert (states(request), announced()[-1]) == (["open", "waiting"], "one person in legal")
    statuses = [decide(cast, request, by=voter).status for voter in ("lee", "fay", "finn")]
    assert statuses == ["pending", "pending", "approved"]


@on_sqlite
def test_a_request_that_an_edit_brings_under_a_rule_has_just_that_rules_stages(cast):
    require(stages=STAGES, condition="args.amount > 1000")
    edited = decide(cast, ask(cast), arguments={"amount": 5000})
    assert stages.described(edited) == stages.described(ask(cast, {"amount": 5000}))


@on_sqlite
def test_a_stage_for_anyone_does_not_take_the_team_that_follows_it(cast):
    request = decide(cast, ask(cast, terms={"stages": [{}, {"team": "finance"}]}))
    assert [each["teams"] for each in stages.described(request)] == [[], ["finance"]]
    assert list(access.visible_requests(cast.actor("olive"))) == [request]
    with pytest.raises(Forbidden, match="now needs one person in finance"):
        decide(cast, request, by="oscar")
    assert decide(cast, request, "deny", by="oscar").status == "denied"


def test_a_stage_opens_again_at_once_when_its_voter_loses_access(cast):
    request = decide(cast, decide(cast, ask(cast, terms={"stages": STAGES}), by="lee"), by="fay")
    users.change_user(
        actor=SHELL, user_id=cast.user("lee").pk, roles=["operator"], teams=[], is_active=True, email=""
    )
    assert (states(request), announced()[-1]) == (["open", "waiting"], "one person in legal")
    statuses = [decide(cast, request, by=voter).status for voter in ("ada", "finn", "fay")]
    assert statuses == ["pending", "pending", "approved"]


@on_sqlite
def test_each_stage_has_its_whole_time_before_it_escalates(cast):
    def later(minutes):
        clock.offset += timedelta(minutes=minutes)
        overdue.settle_all()
        return len(events("request.escalated"))

    require(stages=STAGES, escalate_to="board", escalate_after=timedelta(hours=1))
    request = ask(cast)
    assert later(50) == 0
    decide(cast, request, by="lee")
    assert [later(50), later(20), later(500)] == [0, 1, 1]


@on_sqlite
def test_a_reassignment_moves_only_the_stage_whose_turn_it_is(cast):
    request = ask(cast, terms={"stages": [{"team": "absent"}, {"team": "away"}]})
    tightening.reassign(actor=SHELL, request_id=request.pk, team="legal")
    assert decide(cast, request, by="lee").team == "away"
    tightening.reassign(actor=SHELL, request_id=request.pk, team="finance")
    assert decide(cast, request, by="fay").status == "approved"


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"stages": STAGES, "team": "legal"}, "stages"),
        ({"stages": STAGES, "min_approvals": 2}, "stages"),
        ({"stages": ["legal", "finance"]}, "stages"),
        ({"stages": {"team": "legal"}}, "stages"),
        ({"stages": [{}] * 11}, "stages"),
        ({"stages": [{}, {"teams": ["legal"]}]}, "stages.1"),
        ({"stages": [{"min_approvals": 0}]}, "stages.0.min_approvals"),
        ({"stages": [{"team": 7}]}, "stages.0.team"),
    ],
)
def test_a_mistake_in_stages_names_its_place(options, field):
    with pytest.raises(Invalid) as refusal:
        declared_terms(**options)
    assert list(refusal.value.fields) == [field]
