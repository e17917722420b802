import re
from html import unescape

import pytest
from django.utils.html import strip_tags
from griptape.structures import Agent

from hitl_console import current_run
from hitl_console.core.models import Rule
from hitl_console.core.runs import catalogue
from hitl_console.griptape.agents.describing import describe
from tests.support.agents import calling, echoing, tool
from tests.web.visiting import visitor, words

pytestmark = pytest.mark.databases("sqlite")

BIG = "args.amount > 100"
BROKEN = "Needs approval if a rule’s condition cannot be evaluated"


def publish(engine, factory):
    engine.deploy(factory)
    catalogue.publish_agents([describe(engine.agents["custom"])])


def page_of(cast, viewer="ada"):
    return visitor(cast, viewer).get("/agents/")


def cases(cast, viewer="ada"):
    """What the page says of a call to the custom agent's one activity."""
    html = re.search(r'agent-custom.*?<ol class="cases">(.*?)</ol>', page_of(cast, viewer).text, re.S)[1]
    return [" ".join(unescape(strip_tags(item)).split()) for item in html.split("</li>")[:-1]]


def what_happens(engine, options, amount):
    args = {} if amount is None else {"amount": amount}
    request = engine.start_agent(calling(lambda **_: "ran", args, options=options)).requests.first()
    if request is None:
        return "Runs at once"
    return {"pending": "Needs approval", "approved": "Allowed", "denied": "Denied"}[request.status]


def is_big(call):
    return call.args.get("amount", 0) > 100


SITUATIONS = {
    "nothing": (None, [], ["Runs at once"]),
    "a gate": ({"risk": " Low", "team": "Legal"}, [], ["Needs approval low risk, team legal"]),
    "a gate that never asks": ({"when": False}, [("allow", "")], ["Runs at once"]),
    "a gate that may ask": (
        {"when": is_big},
        [],
        ["Runs at once if its own code does not ask for approval", "Needs approval otherwise · medium risk"],
    ),
    "held by a rule": (
        None,
        [("allow", ""), ("require", "")],
        ["Needs approval by “require” · medium risk, team finance"],
    ),
    "allowed by a rule": ({}, [("allow", "")], ["Allowed by “allow”"]),
    "denied by a rule": ({}, [("allow", ""), ("deny", BIG), ("deny", "")], ["Denied by “deny”"]),
    "too risky to allow": ({"risk": "high"}, [("allow", "")], ["Needs approval high risk"]),
    "too many votes to allow": (
        {"min_approvals": 2},
        [("allow", BIG)],
        ["Needs approval medium risk, 2 approvals"],
    ),
    "sometimes too risky to allow": (
        {"risk": lambda call: "high" if is_big(call) else "low"},
        [("allow", "")],
        [
            "Allowed by “allow”, unless the call is high risk or takes several approvals",
            "Needs approval otherwise · risk set for each call",
        ],
    ),
    "sometimes denied": (
        None,
        [("deny", BIG)],
        [f"Denied if {BIG}, by “deny”", BROKEN, "Runs at once otherwise"],
    ),
    "sometimes allowed": (
        {},
        [("allow", BIG)],
        [BROKEN, f"Allowed if {BIG}, by “allow”", "Needs approval otherwise · medium risk"],
    ),
    "sometimes held": (
        {},
        [("allow", ""), ("require", BIG)],
        [
            f"Needs approval if {BIG}, by “require” · medium risk, team finance",
            BROKEN,
            "Allowed otherwise, by “allow”",
        ],
    ),
}


@pytest.mark.parametrize(("options", "rules", "said"), SITUATIONS.values(), ids=SITUATIONS)
def test_the_page_lists_exactly_what_happens_to_real_calls(engine, cast, options, rules, said):
    for at, (effect, condition) in enumerate(rules):
        name = "another " * (effect in dict(rules[at + 1 :])) + effect
        engine.rule(effect, condition, name, **({"team": "finance"} if effect == "require" else {}))
    publish(engine, calling(print, options=options))
    assert cases(cast) == said
    listed = {re.match("Runs at once|Needs approval|Allowed|Denied", case)[0] for case in said}
    assert {what_happens(engine, options, amount) for amount in (5, 500, None)} == listed


@pytest.mark.databases("sqlite", "postgres")
def test_only_rules_in_force_count_and_only_auditors_read_them(engine, cast):
    engine.rule("deny", agent="puppet")
    engine.rule("deny", tool="Other")
    Rule.objects.filter(pk=engine.rule("deny").pk).update(enabled=False)
    engine.rule("allow", BIG, "Big ones", tool="tool")
    options = {"risk": "low", "editable": False, "redact": []}
    run = engine.start_agent(calling(lambda amount: "ran", {"amount": 1}, options=options))
    Rule.objects.create(name="Standing", effect="allow", tool="Tool.act", run=run)
    publish(engine, calling(print, options=options))
    assert cases(cast, "rita")[1:] == [
        "Allowed for some calls, by a rule",
        "Needs approval otherwise",
    ]
    assert "Allowed in 1 run with a standing approval" in cases(cast, "olive")
    for viewer, reads in {"rita": False, "olive": False, "audrey": True}.items():
        page = words(page_of(cast, viewer))
        assert ("Big ones" in page, BIG in page, "Add a rule" in page) == (reads, reads, False)
    assert "Not editable" in page
    assert "/rules/new/?agent=custom&amp;tool=Tool.act" in page_of(cast).text


def test_limits_spot_checks_and_routes_are_named(engine, cast):
    publish(engine, calling(lambda **_: "ran", {}, options=None))
    engine.rule("allow", name="Few", limits=[{"max": 5, "window": 60}], spot_check=0.1)
    engine.rule("route", "context.tenant == 'a'", team="finance")
    assert cases(cast) == [
        "Needs approval by “Few”, if the call would pass a limit or is drawn for a spot check "
        "· medium risk, routes to finance",
        "Runs at once otherwise",
    ]


def test_an_allow_rule_that_can_never_apply_is_named(engine, cast):
    engine.rule("allow", name="Let it be", agent="custom")
    publish(engine, calling(print, options={"risk": "high"}))
    assert "“Let it be” has no effect here" in words(page_of(cast))


def raising(error):
    def factory():
        raise error

    return factory


def with_tools_if(condition):
    return lambda: Agent(tools=[tool(print)] if condition() else [], prompt_driver=echoing())


FACTORIES = {
    "raises": (raising(OSError("no socket")), "so its runs may fail too. OSError: no socket"),
    "exits": (raising(SystemExit("no key")), "SystemExit: no key"),
    "forgets to return": (lambda: None, "It must return an Agent, Pipeline or Workflow, not NoneType"),
    "needs context": (lambda: current_run().context["tenant"], "rules apply as usual. KeyError: 'tenant'"),
    "has tools only with context": (
        with_tools_if(lambda: current_run().context.get("staff")),
        "may differ from run to run. With an empty context it has no tools.",
    ),
    "has other tools for a beneficiary": (
        with_tools_if(lambda: not current_run().on_behalf_of),
        "These are what it has with an empty context. Tool.act",
    ),
    "has no tools": (with_tools_if(lambda: current_run().id), "Start a run Pause It has no tools."),
}


@pytest.mark.parametrize(("factory", "said"), FACTORIES.values(), ids=FACTORIES)
def test_the_page_says_why_it_cannot_list_an_agents_tools(engine, cast, factory, said):
    publish(engine, factory)
    assert said in words(page_of(cast)).partition("puppet")[0]


def test_errors_from_agents_code_are_for_admins_and_have_no_credentials(engine, cast):
    publish(engine, raising(OSError("hush at postgres://shop:hunter2@db/shop")))
    assert "No worker is alive" in words(page_of(cast))
    catalogue.announce_worker("box:1", agents=["puppet"], load_errors=["bad.py: hush"], concurrency=4)
    page = words(page_of(cast))
    for text in (
        "hush at postgres://shop:[redacted]@db/shop",
        "bad.py: hush",
        "box:1Alive",
        "Scripted model",
    ):
        assert text in page
    for viewer in ("rita", "olive", "audrey"):
        assert words(page_of(cast, viewer)).count("An admin can see why") == (1 if viewer == "olive" else 2)
        for path in ("/agents/", "/runs/new/", "/runs/", "/"):
            assert "hush" not in visitor(cast, viewer).get(path).text

    run = engine.start_agent(engine.agents["custom"].factory)
    assert run.error == "The agent's code raised OSError: hush at postgres://shop:[redacted]@db/shop"
