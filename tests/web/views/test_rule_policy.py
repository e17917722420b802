"""Routes, stages, limits and spot checks on the Rules pages."""

import re
from datetime import timedelta

import pytest

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core import rules
from hitl_console.core.models import Agent, Rule
from hitl_console.core.rules import RuleSpec
from hitl_console.web.forms.rules import trial_address
from hitl_console.web.presenters.team_uses import uses_by_team
from tests.web.forms.filling import OpenForm, beside
from tests.web.helpers import ask, client_of, events
from tests.web.visiting import words

pytestmark = pytest.mark.databases("sqlite")
DAILY = {"sum": "args.amount", "per": "args.customer", "max": "50", "window": 86400}


@pytest.fixture
def admin(cast):
    return client_of(cast.user("ada"))


def make(effect, name="R", **fields):
    return rules.create_rule(actor=SHELL, spec=RuleSpec(name, effect, **fields))


def stages(*given):
    return [{"team": team, "min_approvals": approvals} for team, approvals in given]


def row(name, number, **typed):
    return {f"{name}-{number}-{part}": text for part, text in typed.items()}


def new_form(admin):
    return OpenForm(admin, "/rules/new/", "Save rule")


def test_rows_are_saved_in_the_pages_order_and_only_for_their_effect(admin):
    typed = {
        "team": "legal",
        **row("stages", 1007, team="finance", min_approvals="2"),
        **row("stages", 3, team="", min_approvals="1"),
        **row("limits", 0, max="1 250,50", sum="args.amount", window="1 day", per=""),
        **row("limits", 1, max=" ", sum="", window="", per=""),
        "spot_check": "1 in 20",
    }
    for effect in ("require", "allow", "route"):
        new_form(admin).send(name=effect, effect=effect, **typed)
    assert list(map(rules.spec_of, Rule.objects.order_by("pk"))) == [
        RuleSpec("require", "require", stages=stages(("legal", 1), ("finance", 2), ("", 1))),
        RuleSpec("allow", "allow", limits=[DAILY | {"per": "", "max": "1250.5"}], spot_check=0.05),
        RuleSpec("route", "route", team="legal"),
    ]


@pytest.mark.parametrize(
    "spec",
    [
        RuleSpec(
            "A", "require", stages=stages(("", 2), ("future", 3)), expires_in=timedelta(seconds=12.345678)
        ),
        RuleSpec("B", "allow", limits=[DAILY | {"max": "1.125"}, DAILY | {"window": 61}], spot_check=1 / 3),
        RuleSpec("C & <b>", "allow", condition='args.a == "#&"', enabled=False, spot_check=0.123456789),
    ],
)
def test_a_rule_comes_whole_through_a_link_to_its_trial_and_through_its_own_form(admin, spec):
    page = admin.get(trial_address(spec))
    assert "Calls tried" in words(page)
    assert (Rule.objects.exists(), events("rule.created")) == (False, [])
    OpenForm(admin, page, "Save rule").send()
    OpenForm(admin, f"/rules/{Rule.objects.get().pk}/", "Save rule").send()
    assert (rules.spec_of(Rule.objects.get()), len(events("rule.changed"))) == (spec, 1)
    assert "Another rule is called" in beside(admin.get(trial_address(spec)), "name")


def test_every_mistake_is_beside_its_field_and_all_that_was_typed_stays(admin):
    typed = {
        **row("limits", 5, max="1,250", sum="args.amount >", window="24", per=""),
        **row("limits", 9, max="", sum="", window="1d", per="<b>"),
        **row("stages", 4, team="hidden", min_approvals="two"),
        "spot_check": "0.5",
        "tool": "Billing.*",
    }
    page = new_form(admin).send(name="R", effect="allow", **typed)
    assert page.status_code == 422
    assert set(re.findall(r'class="error" id="id_(.*?)_error"', page.text)) == {
        *("limits-0-max", "limits-0-sum", "limits-0-window", "limits-1-max", "limits-1-per"),
        *("spot_check", "tool"),
    }
    assert "thousands or decimals" in beside(page, "limits-0-max", "error")
    form = OpenForm(admin, page, "Save rule")
    assert [form.values[name] for name in ("limits-0-max", "limits-1-per", "stages-1-team")] == [
        ["1,250"],
        ["<b>"],
        ["hidden"],
    ]
    page = form.send(effect="require", min_approvals="0")
    assert "from 1 to" in beside(page, "min_approvals", "error")
    assert "whole number" in beside(page, "stages-1-min_approvals", "error")
    assert not Rule.objects.exists()


def test_a_route_needs_a_team_and_a_name_must_be_free(admin):
    make("deny", "Taken")
    assert "needs a team" in beside(new_form(admin).send(name="R", effect="route"), "team", "error")
    page = new_form(admin).send(name=" TAKEN", effect="allow", **row("limits", 7, max="5", window="1h"))
    assert "Another rule is called “Taken”" in beside(page, "name", "error")
    OpenForm(admin, page, "Save rule").send(name="Free")
    assert Rule.objects.get(name="Free").limits == [{"sum": "", "per": "", "max": "5", "window": 3600}]


def test_an_older_form_does_not_undo_a_limit_that_was_added_meanwhile(admin):
    rule = make("allow")
    mine, theirs = (OpenForm(admin, f"/rules/{rule.pk}/", "Save rule") for _ in "12")
    theirs.send(**row("limits", 1000, max="5", window="1h"))
    refused = mine.send(name="Mine")
    assert beside(refused, "limits") == "Changed meanwhile to: At most 5 In any 1h."
    OpenForm(admin, refused, "Save rule").send()
    rule.refresh_from_db()
    assert (rule.name, [limit["max"] for limit in rule.limits]) == ("Mine", ["5"])


def test_the_list_says_what_each_rule_does_and_what_is_used(cast, admin):
    make("allow", "Small", tool="Billing", condition="args.amount <= 50", limits=[DAILY], spot_check=1e-12)
    make("allow", "Few", tool="Other", limits=[{"max": 9, "window": 3600}], spot_check=0.05)
    make("require", "Large", agent="<i>", stages=stages(("legal", 1), ("finance", 2)), risk="high")
    make("route", "Acme", tool="Hotel", team="legal")
    for amount, customer in ((30, "<b>ann"), (19.99, "<b>ann"), (5, "bob")):
        ask(cast, {"amount": amount, "customer": customer})
    page = words(admin.get("/rules/"))
    for sentence in (
        "Allows calls to Billing where args.amount <= 50, within a limit.",
        "At most 50 of args.amount in 1d for each args.customer: 49.99 used by <b>ann 5 used by bob",
        "A person checks 5% of them first. At most 9 calls in 1h in all: nothing is used.",
        "Holds calls to any tool by <i> for 1 approval from legal, then 2 approvals from finance.",
        "from finance. They are high risk.",
        "Gives legal the calls to Hotel, if they need a person and name no team.",
    ):
        assert sentence in page


@pytest.mark.parametrize(
    ("fields", "field", "warning"),
    [
        ({"effect": "route", "team": "empty"}, "team", "has no active operator"),
        ({"stages": stages(("gone", 1), ("finance", 2))}, "team", "There is no team gone"),
        ({"stages": stages(("legal", 1), ("empty", 1))}, "stages-1-team", "has no active operator"),
        ({"stages": stages(("legal", 1), ("finance", 3))}, "stages-1-min_approvals", "finance has only 2"),
        ({"stages": stages(("finance", 1), ("", 2))}, "stages-1-min_approvals", "3 approvals from different"),
        (
            {"stages": stages(("finance", 2), ("legal", 1), ("finance", 2))},
            "stages-2-min_approvals",
            "cannot be",
        ),
    ],
)
def test_a_team_that_is_empty_or_too_small_is_warned_of(admin, fields, field, warning):
    users.ensure_team(actor=SHELL, name="empty")
    make("require", "Sound", stages=stages(("finance", 2), ("legal", 1), ("(admins)", 1)))
    rule = make(**{"effect": "require", **fields})
    assert warning in beside(admin.get(f"/rules/{rule.pk}/"), field)
    assert [warning in each for each in re.findall('field-warning">(.*)', admin.get("/rules/").text)] == [
        True
    ]


def test_a_team_is_in_use_if_a_stage_a_route_or_an_agent_names_it(cast):
    make("require", "Staged", tool="Other", stages=stages(("legal", 1), ("night", 1)))
    make("route", "Routed", team="acme")
    Agent.objects.create(name="bot", team="night", published_at=clock.now())
    ask(cast)
    assert uses_by_team()["night"] == "the rule “Staged” and the agent “bot”"
    assert uses_by_team()["acme"] == "the rule “Routed” and 1 waiting request"


def test_a_trial_lists_what_a_limit_would_hold_in_time_order_and_what_a_route_would_move(cast, admin):
    for number, amount in enumerate((30, 30, 20, 1)):
        terms = {"team": "finance"} if number else None
        ask(cast, {"amount": amount, "customer": "ann"}, summary=f"Call {number}", terms=terms)
    page = words(admin.get(trial_address(RuleSpec("R", "allow", limits=[DAILY]))))
    assert re.search("Would approve ?2 Over a limit ?2", page)
    assert re.findall(r"Call \d", page) == ["Call 1", "Call 3"]
    page = words(admin.get(trial_address(RuleSpec("R", "route", team="legal"))))
    assert re.search("Would move ?1 It matches 4 .* gone to legal Call 0 ?was for any operator", page)
