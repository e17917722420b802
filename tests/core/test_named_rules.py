"""A call that may be destructive is allowed only by a rule that names its very tool."""

from dataclasses import replace

import pytest

from hitl_console.accounts.actors import SHELL
from hitl_console.base.errors import Conflict
from hitl_console.core import rules
from hitl_console.core.outside import claims
from hitl_console.core.rules import trial
from tests.web.helpers import ask, client_of

pytestmark = pytest.mark.databases("sqlite")


def allow(tool):
    return rules.create_rule(actor=SHELL, spec=rules.RuleSpec(f"All of {tool}", "allow", tool=tool))


@pytest.mark.parametrize("tool", ["", "Billing"])
def test_a_broader_rule_does_not_allow_it_and_the_request_says_why(cast, tool):
    allow(tool)
    held = ask(cast, needs_named_rule=True)
    assert (held.status, held.risk, ask(cast).status) == ("pending", "medium", "approved")
    page = client_of(cast.user("olive")).get(f"/requests/{held.pk}/detail/").text
    assert "only a rule that names Billing.refund can allow it" in page


def test_a_rule_that_names_it_allows_it_for_as_long_as_it_does(cast):
    allow("")
    rule = allow("billing.REFUND")
    request = ask(cast, needs_named_rule=True)
    assert request.decided_by == f"rule: {rule.name}"
    rules.change_rule(actor=SHELL, rule_id=rule.pk, spec=replace(rules.spec_of(rule), tool="Billing"))
    with pytest.raises(Conflict, match="no longer does"):
        claims.start(actor=cast.actor("rita"), request_id=request.pk)


def test_a_trial_says_the_same(cast):
    def decided(tool):
        return trial.try_rule(actor=SHELL, spec=rules.RuleSpec("Draft", "allow", tool=tool)).decided

    ask(cast, needs_named_rule=True)
    assert (decided("Billing"), decided("Billing.refund")) == (0, 1)
    allow("Billing.refund")
    assert decided("Billing") == 0


def test_the_agents_page_promises_no_more(cast):
    allow("Billing")
    for needs_named_rule in (False, True, False):
        ask(cast, needs_named_rule=needs_named_rule)
        page = client_of(cast.user("ada")).get("/agents/").text
        assert ("All of Billing" in page) is not needs_named_rule
