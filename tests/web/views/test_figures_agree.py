"""Insights, History and a rule's trial count the same calls."""

import re
from html import unescape

from hitl_console.accounts.actors import SHELL
from hitl_console.core import rules
from hitl_console.core.history.query import DecisionFilter, matching
from tests.support.engine import refund
from tests.web.helpers import ask, client_of
from tests.web.visiting import words


def test_each_tools_count_in_insights_is_what_history_lists_for_it(cast):
    for tool, activity in [("Billing", "refund")] * 2 + [("billing", "Refund"), ("Billing", "")]:
        ask(cast, tool=tool, activity=activity)
    ask(cast, agent="SUPPORT")
    ask(cast, agent="sales")
    ask(cast, kind="question", summary="Which?")
    audrey = client_of(cast.user("audrey"))

    counts = re.findall(r'<a href="(/history/\?[^"]*tool=[^"]*)">(\d+)</a>', audrey.get("/insights/").text)
    assert [count for _, count in counts] == ["4", "1", "1"]
    for link, count in counts:
        assert f" {count} request" in words(audrey.get(unescape(link)))
    one = words(audrey.get("/insights/", {"agent": "Support", "tool": "BILLING.refund"}))
    assert "Approvals for BILLING.refund of Support" in one
    assert "Approvals asked for4" in one


def test_historys_search_finds_who_started_a_hosted_run(engine, cast):
    first, second = engine.ask(refund(order="A-1")), engine.ask(refund(order="B-2"))
    rexs, outside = engine.ask(refund(order="A-1"), by="rex"), ask(cast)

    def found(search):
        return set(matching(SHELL, DecisionFilter(search=search)).rows)

    assert found("Rita") == {first, second, outside}
    assert (found("A-1 rita"), found("rex"), found("rit"), found("rex B-2")) == (
        {first},
        {rexs},
        set(),
        set(),
    )
    assert "started by rex" in words(client_of(cast.user("audrey")).get("/history/", {"search": "rex"}))


def test_a_trial_counts_calls_that_it_cannot_evaluate_as_held(cast):
    calls = [{"amount": 900}, {"amount": 1}, {"total": 5}, {"total": 6}, {"total": 7, "fraud": True}]
    for arguments in calls:
        ask(cast, arguments)
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("No fraud", "deny", condition="has(args.fraud)"))

    def figures(effect):
        draft = {"name": "Draft", "effect": effect, "condition": "args.amount > 500", "try": ""}
        page = client_of(cast.user("ada")).post("/rules/new/", {**draft, "min_approvals": 1}).text
        return dict(re.findall(r"<dt>(Would \w+)</dt><dd>(\d+)</dd>", page))

    assert figures("require") == {"Would hold": "3"}
    assert figures("deny") == {"Would deny": "1", "Would hold": "2"}
    assert figures("allow") == {"Would approve": "1", "Would hold": "2"}
