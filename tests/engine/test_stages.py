"""Declaring stages in a gate and in `confirm`."""

import pytest
from griptape.structures import Agent
from schema import Schema

from hitl_console import confirm, requires_hitl
from hitl_console.engine.registry import Registration
from hitl_console.griptape.agents.describing import describe
from hitl_console.testing import call
from hitl_console.web.presenters.activities import RuleIndex, describe_activity
from tests.support.agents import tool

pytestmark = pytest.mark.databases("sqlite")
STAGES = [{"team": "Leads"}, {"team": "finance", "min_approvals": 2}]


def paying(body=lambda n: f"paid {n}", **options):
    return lambda: Agent(tools=[tool(body, schema=Schema({"n": int}), options=options or None)])


def start(hitl, agent, n=5000):
    hitl.script(call("Tool.act", n=n), "Done.")
    return hitl.start(agent, "Pay.")


def by_amount(call):
    return STAGES if call.args["n"] > 1000 else None


@pytest.mark.parametrize(
    "agent",
    [
        paying(stages=STAGES),
        paying(stages=by_amount),
        paying(lambda n: "paid 5000" if confirm("Pay?", stages=STAGES) else "refused"),
    ],
    ids=["fixed", "computed", "confirm"],
)
def test_three_people_approve_in_turn(hitl, agent):
    run = start(hitl, agent)
    request, seen = run.request, []
    for _ in range(3):
        seen.append((request.team, request.min_approvals, [each["approvals"] for each in request.stages]))
        request.approve()
    assert seen == [("leads", 1, [0, 0]), ("finance", 2, [1, 0]), ("finance", 2, [1, 1])]
    assert (run.status, hitl.turns[-1].results) == ("succeeded", ["paid 5000"])


def test_an_edit_that_brings_stages_in_does_not_run_without_them(hitl):
    run = start(hitl, paying(stages=by_amount), n=5)
    run.request.edit(n=5000)
    assert [each["teams"] for each in run.request.stages][-2:] == [["leads"], ["finance"]]


@pytest.mark.parametrize("stages", [lambda call: 1 / 0, lambda call: "finance", lambda call: [{"teem": "x"}]])
def test_stages_that_cannot_be_worked_out_go_to_admins(hitl, stages):
    request = start(hitl, paying(stages=stages)).request
    assert (request.team, request.risk, "stage" in request.reason) == ("(admins)", "high", True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stages": STAGES, "team": "x"}, "cannot go with"),
        ({"stages": by_amount, "min_approvals": 2}, "cannot go with"),
        ({"stages": STAGES, "team": lambda call: "x"}, "cannot go with"),
        ({"stages": ["leads"]}, "must be a list such as"),
        ({"stages": [{"min_approvals": 0}]}, "whole number"),
    ],
)
def test_a_mistake_is_refused_where_the_gate_is_declared(options, words):
    with pytest.raises(ValueError, match=words):
        requires_hitl(**options)


@pytest.mark.parametrize(
    ("stages", "words"),
    [(STAGES, "one person in leads, then 2 people in finance"), (by_amount, "stages set for each call")],
)
def test_the_agents_page_names_the_stages(database, stages, words):
    [published] = describe(Registration("payer", paying(stages=stages), None, 0)).activities
    assert describe_activity("payer", published, RuleIndex([])).cases[-1].terms == f"medium risk, {words}"
