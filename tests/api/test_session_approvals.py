"""Allowing one call, or one tool, for the rest of a coding session."""

import pytest

from hitl_console.accounts.models import User
from hitl_console.audit import sealing
from hitl_console.core.history import erasure
from hitl_console.core.models import Rule
from hitl_console.core.rules.files import applying
from hitl_console.worker.sweeper import tidy
from tests.api.calls import refusal
from tests.support.engine import refund

on_sqlite = pytest.mark.databases("sqlite")
CONTEXT = {"session": "s-1", "project": "/shop", "cwd": "/shop/api"}
UNEVALUABLE = "args.missing == 1"
HOURS = 3600


def call(asker, command="npm test > out.txt", *, context=None, more=None, **fields):
    arguments = {"command": command, "description": "Run the tests", **(more or {})}
    own = {"agent": "claude-code", "tool": "Bash", "arguments": arguments}
    return asker.ask(**own | fields, context=CONTEXT | (context or {}))


def passes(asker, *command, **fields):
    request = call(asker, *command, **fields)
    return request["status"] == "approved" and asker.act(request, "start").status_code == 200


def allow(decider, request, reach, **fields):
    reply = decider.decide(request, "approve", for_session=reach, **fields)
    assert reply.status_code == 200, reply.text


@on_sqlite
def test_an_exact_call_may_make_the_file_that_it_names_but_not_follow_a_new_link(asker, decider):
    def paths(**found):
        return {"paths": {name: {"real": real} for name, real in {".": "/shop/api", **found}.items()}}

    allow(decider, call(asker, "date >> log", context=paths()), "call")
    assert passes(asker, "date >> log", context=paths(log="/shop/api/log"))
    assert not passes(asker, "date >> log", context=paths(log="/shop/.env"))


@pytest.mark.parametrize("reach", ["call", "tool"])
def test_it_covers_only_its_own_user_agent_session_project_and_tool(asker, stranger, decider, reach):
    first, already_waiting = call(asker), call(asker)
    allow(decider, first, reach)
    assert passes(asker)
    assert passes(asker, more={"description": "Test again"}, agent="Claude-Code")
    assert asker.read(already_waiting)["status"] == "pending"

    assert not passes(stranger)
    elsewhere = [{"session": "s-2"}, {"session": None}, {"project": "/bank"}, {"project": None}]
    others = [{"agent": "codex"}, {"tool": "Monitor"}, {"activity": "x"}, {"on_behalf_of": "Kim"}]
    stricter = [{"risk": "high"}, {"min_approvals": 2}, {"team": "finance"}]
    for fields in [*({"context": each} for each in elsewhere), *others, *stricter]:
        assert not passes(asker, **fields), fields
    changed = [
        passes(asker, "npm test > out.txt "),
        passes(asker, more={"dangerouslyDisableSandbox": True}),
        passes(asker, context={"cwd": "/shop/web"}),
    ]
    assert changed == [reach == "tool"] * 3


@on_sqlite
def test_an_exact_call_is_the_real_one_as_approved_and_is_not_stored_readable(asker, decider):
    def pay(card="4242-secret", description="Rent"):
        return call(asker, tool="pay", more={"card": card, "description": description}, redact=["card"])

    allow(decider, pay(), "call")
    assert [each["status"] for each in (pay(), pay(card="5555-secret"), pay(description="Gift"))] == [
        "approved",
        "pending",
        "pending",
    ]
    edited = call(asker, "rm -r build src")
    allow(decider, edited, "call", arguments=edited["arguments"] | {"command": "rm -r build"})
    assert (passes(asker, "rm -r build"), passes(asker, "rm -r build src")) == (True, False)
    stored = str(list(Rule.objects.values()))
    assert not [text for text in ("4242-", "rm -r", "s-1", "/shop") if text in stored]


@on_sqlite
@pytest.mark.parametrize("effect", ["deny", "require"])
def test_only_the_exact_call_passes_a_rule_that_its_giver_saw_fail(asker, decider, admin, effect):
    admin.rule(effect="allow", name="Looks only", condition=UNEVALUABLE)
    allow(decider, call(asker), "call")
    allow(decider, call(asker, "make"), "tool")
    assert passes(asker, "make > log")

    rule = admin.rule(effect=effect, condition=UNEVALUABLE)
    held = call(asker)
    assert refusal(decider.decide(held, "approve", for_session="tool")) == (422, "cannot_stand")
    allow(decider, held, "call")
    assert (passes(asker), passes(asker, "npm test > other.txt")) == (True, False)

    for condition in ("args.other == 1", "args.command.startsWith('npm')"):
        unused = call(asker)
        admin.patch(f"/rules/{rule['id']}", json={"condition": condition})
        assert asker.act(unused, "start").status_code == 409
        assert not passes(asker)
        admin.patch(f"/rules/{rule['id']}", json={"condition": UNEVALUABLE})
        assert passes(asker)
    if effect == "require":
        admin.patch(f"/rules/{rule['id']}", json={"min_approvals": 2})
        assert not passes(asker)


@on_sqlite
@pytest.mark.parametrize("condition", ["true", UNEVALUABLE])
@pytest.mark.parametrize("reach", ["call", "tool"])
def test_limits_and_spot_checks_still_bind(asker, decider, admin, reach, condition):
    allow(decider, call(asker), reach)
    rule = admin.rule(effect="allow", condition=condition, limits=[{"max": 2, "window": HOURS}])
    assert [passes(asker) for _ in "123"] == [True, True, False]
    assert refusal(decider.decide(call(asker), "approve", for_session=reach)) == (422, "cannot_stand")
    admin.patch(f"/rules/{rule['id']}", json={"limits": None, "spot_check": 1})
    assert not passes(asker)


@on_sqlite
def test_what_cannot_stand_is_refused_and_stays_undecided(asker, decider, admin, engine):
    admin.rule(effect="require", tool="Write")
    hosted = engine.ask(refund())
    requests = [
        call(asker, tool="Write"),
        call(asker, min_approvals=2),
        asker.ask(),
        decider.read({"id": hosted.pk}),
    ]
    requests += [call(asker, context={"session": each}) for each in ("", 7, ["s-1"])]
    for request in requests:
        assert refusal(decider.decide(request, "approve", for_session="call")) == (422, "cannot_stand")
        assert decider.read(request)["votes"] == []
    plain = call(asker)
    assert refusal(decider.decide(plain, "deny", for_session="call")) == (422, "invalid_action")
    assert refusal(decider.decide(plain, "approve", for_session="all")) == (422, "invalid")
    assert refusal(decider.decide(plain, "approve", standing=True)) == (422, "cannot_stand")
    assert refusal(admin.decide(call(admin), "approve", for_session="tool")) == (403, "self_approval")
    assert Rule.objects.count() == 1
    assert decider.decide(requests[3], "approve", standing=True).status_code == 200
    assert [rule["run_id"] for rule in decider.everything("/rules")] == [str(hosted.run_id)]


@on_sqlite
def test_it_is_seen_and_revoked_by_its_request_s_operators_and_is_no_admin_s_rule(
    caller, asker, decider, admin
):
    fay, request = caller("fay"), call(asker, team="finance")
    allow(fay, request, "tool")
    [rule] = fay.everything("/rules")
    assert (rule["for_session"], rule["request_id"], rule["run_id"]) == ("tool", request["id"], None)
    assert (admin.everything("/rules"), decider.everything("/rules")) == ([rule], [])
    path = f"/rules/{rule['id']}"
    assert refusal(decider.delete(path)) == (404, "not_found")
    assert refusal(admin.patch(path, json={"tool": None})) == (422, "standing_approval")
    assert applying.stored_rules() == []

    User.objects.filter(username="fay").update(is_active=False)
    assert not passes(asker)
    User.objects.filter(username="fay").update(is_active=True)
    assert (unused := call(asker))["status"] == "approved"
    assert fay.delete(path).status_code == 204
    assert refusal(asker.act(unused, "start")) == (409, "approval_void")
    assert not passes(asker)


def test_it_ends_with_its_session_after_twelve_hours_or_with_its_request_s_content(
    asker, stranger, decider, admin, cast, pass_time
):
    def end(who, **fields):
        body = {"agent": "claude-code", "session": "s-1", **fields}
        assert who.post("/sessions/end", json=body).status_code == 204

    allow(decider, call(asker), "call")
    allow(decider, call(asker, context={"project": "/bank"}), "tool")
    for who, fields in [(stranger, {}), (asker, {"agent": "codex"}), (asker, {"session": "s-2\0"})]:
        end(who, **fields)
    assert passes(asker)
    end(asker)
    assert (passes(asker), Rule.objects.count()) == (False, 0)
    assert [event.actor for event in sealing.events().filter(kind="rule.deleted")] == ["rita"] * 2

    allow(decider, erased := call(asker), "call")
    erasure.erase_request(actor=cast.actor("ada"), request_id=erased["id"])
    assert (passes(asker), Rule.objects.count()) == (False, 0)

    allow(decider, call(asker), "tool")
    pass_time(12 * HOURS - 600)
    tidy()
    assert passes(asker)
    pass_time(600)
    assert (passes(asker), admin.everything("/rules"), decider.everything("/rules")) == (False, [], [])
    tidy()
    assert Rule.objects.count() == 0
