"""A route gives its team to the requests that name none."""

from dataclasses import replace
from datetime import timedelta

import pytest

from hitl_console import register
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.errors import Invalid, NotFound
from hitl_console.core import access, overdue, rules
from hitl_console.core.models import Agent, Request
from hitl_console.core.outside import claims
from hitl_console.core.requests import rule_changes, tightening
from hitl_console.core.runs import catalogue
from hitl_console.engine import registry
from hitl_console.griptape.agents.describing import describe
from tests.agents import puppet
from tests.support import ledger
from tests.support.engine import do, refund
from tests.web.helpers import ask, decide, events

on_sqlite = pytest.mark.databases("sqlite")
OPERATORS = ("olive", "fay", "lee")


def rule(effect, condition="", **fields):
    spec = rules.RuleSpec(f"{effect} {condition} {fields}"[:200], effect, condition=condition, **fields)
    return rules.create_rule(actor=SHELL, spec=spec)


@pytest.fixture
def routes(cast):
    return [rule("route", f'context.tenant == "{team}"', team=team) for team in ("finance", "legal")]


def for_tenant(cast, tenant="finance", **options):
    return ask(cast, context={"tenant": tenant}, **options)


def seen_by(cast, request):
    return [name for name in OPERATORS if access.visible_requests(cast.actor(name)).filter(pk=request.pk)]


def test_only_the_routes_team_sees_and_decides(cast, routes):
    request = for_tenant(cast)
    assert (request.team, seen_by(cast, request)) == ("finance", ["fay"])
    with pytest.raises(NotFound):
        decide(cast, request, by="lee")
    assert decide(cast, request, by="fay").status == "approved"
    assert seen_by(cast, for_tenant(cast, "nobody's")) == list(OPERATORS)


@on_sqlite
def test_every_kind_of_request_to_operators_is_routed(engine, cast, routes):
    tenant = {"context": {"tenant": "legal"}}
    assert seen_by(cast, engine.ask(do("AskUserTool.ask_user", question="Which?"), **tenant)) == []
    calls = [refund(), do("ship", order="A"), do("review", subject="A")]
    requests = [engine.ask(call, **tenant) for call in calls]
    requests.append(for_tenant(cast, "legal", kind="question", summary="Which?"))
    rule("allow", "args.amount == 1")
    rule("deny", "args.amount == 2")
    requests += [for_tenant(cast, "legal", arguments={"amount": amount}) for amount in (1, 2)]
    claims.start(actor=cast.actor("rita"), request_id=requests[-2].pk)
    clock.offset += timedelta(hours=2)
    overdue.settle_all()
    requests.append(Request.objects.get(kind="recovery"))
    assert [seen_by(cast, request) for request in requests] == [["lee"]] * 7


@on_sqlite
def test_a_route_holds_no_call_even_if_it_cannot_be_evaluated(engine, cast, routes):
    assert engine.start(do("lookup", text="a")).status == "succeeded"
    rule("allow")
    assert (engine.start(refund()).status, len(ledger.read("refund"))) == ("succeeded", 1)


@on_sqlite
def test_any_matching_routes_team_may_decide(cast, routes):
    rule("route", "args.amount > 10", team="legal")
    rule("route", "args.missing", team="nobody")
    for voter in ("fay", "lee"):
        request = for_tenant(cast)
        assert (seen_by(cast, request), request.rules) == (["fay", "lee"], [])
        assert decide(cast, request, by=voter).status == "approved"


@on_sqlite
def test_if_none_matches_and_one_cannot_be_evaluated_only_admins_decide(cast, routes):
    request = ask(cast)
    assert (seen_by(cast, request), "tenant" in request.rules[0]["error"]) == ([], True)
    assert decide(cast, request, by="ada").status == "approved"


@on_sqlite
def test_a_team_that_code_or_a_rule_names_goes_before_a_route(cast, routes):
    assert seen_by(cast, for_tenant(cast, terms={"team": "legal"})) == ["lee"]
    assert seen_by(cast, ask(cast, terms={"team": "legal"})) == ["lee"]
    waiting = for_tenant(cast, terms={"min_approvals": 2})
    rule("require", team="legal")
    assert [seen_by(cast, each) for each in (waiting, for_tenant(cast))] == [["lee"], ["lee"]]


@on_sqlite
def test_a_quorum_and_a_first_stage_with_no_team_come_from_the_route(cast, routes):
    request = for_tenant(cast, terms={"stages": [{"min_approvals": 2}, {"team": "legal"}]})
    assert seen_by(cast, decide(cast, request, by="fay")) == ["fay"]
    assert seen_by(cast, decide(cast, request, by="finn")) == ["fay", "lee"]
    assert decide(cast, request, by="lee").status == "approved"


@on_sqlite
def test_an_escalation_stands_in_for_the_routes_team(cast, routes):
    rule("require", escalate_to="legal", escalate_after=timedelta(hours=1))
    request = for_tenant(cast)
    clock.offset += timedelta(hours=2)
    overdue.settle_all()
    assert decide(cast, request, by="lee").status == "approved"


@on_sqlite
def test_an_edit_is_routed_again_and_never_to_everyone(cast):
    rule("route", "args.amount < 100", team="finance")
    rule("route", "args.amount > 1000", team="legal")
    between = decide(cast, ask(cast, terms={"min_approvals": 2}), by="fay", arguments={"amount": 500})
    large = decide(cast, ask(cast), by="fay", arguments={"amount": 5000})
    assert (seen_by(cast, between), seen_by(cast, large), large.status) == (["fay"], ["lee"], "pending")


def test_waiting_requests_follow_a_change_of_routes(cast, monkeypatch):
    monkeypatch.setattr(rule_changes, "_AT_ONCE", 1)

    def settled():
        clock.offset += timedelta(seconds=5)
        rule_changes.catch_up()
        return [seen_by(cast, each) for each in requests]

    approved = decide(cast, ask(cast))
    requests = [ask(cast), ask(cast, kind="question", summary="Which?")]
    first = rule("route", team="finance")
    assert (seen_by(cast, requests[0]), settled()) == (["fay"], [["fay"]] * 2)
    assert events("request.tightened")[-1].data["teams"] == ["finance"]
    second = rule("route", team="legal")
    assert settled() == [["fay", "lee"]] * 2
    rules.delete_rule(actor=SHELL, rule_id=first.pk)
    assert settled() == [["lee"]] * 2
    rules.change_rule(actor=SHELL, rule_id=second.pk, spec=replace(rules.spec_of(second), enabled=False))
    assert settled() == [["lee"]] * 2
    assert claims.start(actor=cast.actor("rita"), request_id=approved.pk).action_status == "running"


@on_sqlite
@pytest.mark.parametrize(("team", "expected"), [("legal", ["lee"]), ("", list(OPERATORS))])
def test_an_admins_reassignment_goes_before_any_route(cast, routes, team, expected):
    request = tightening.reassign(actor=SHELL, request_id=for_tenant(cast).pk, team=team)
    rule("route", team="nobody")
    assert seen_by(cast, request) == expected


@on_sqlite
def test_an_agents_own_team_gets_what_no_route_matches(engine, cast, monkeypatch):
    monkeypatch.setattr(registry, "registrations", {})
    register("puppet", team=" Legal")(puppet.puppet)
    catalogue.publish_agents([describe(*registry.registrations.values())])
    assert (Agent.objects.get().team, seen_by(cast, engine.ask())) == ("legal", ["lee"])
    rule("route", "args.amount > 100", team="finance")
    assert [seen_by(cast, engine.ask(refund(each))) for each in (5, 500)] == [["lee"], ["fay"]]
    with pytest.raises(ValueError, match="team must be a team's name"):
        register("other", team=["legal"])(puppet.puppet)


@on_sqlite
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs a team"),
        ({"team": "legal", "min_approvals": 2}, "Only a require rule takes min_approvals"),
    ],
)
def test_a_route_takes_a_team_and_nothing_else(cast, fields, message):
    with pytest.raises(Invalid, match=message):
        rule("route", **fields)
