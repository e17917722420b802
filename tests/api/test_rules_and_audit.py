from datetime import datetime

import pytest

from tests.api.calls import refusal

on_sqlite = pytest.mark.databases("sqlite")


def test_an_admin_makes_changes_replaces_and_deletes_a_rule(admin):
    rule = admin.rule(effect="require", tool="refund", team=" Finance ", expires_in=90)
    path = f"/rules/{rule['id']}"
    assert (rule["team"], rule["expires_in"], rule["agent"]) == ("finance", 90, None)
    changed = admin.patch(path, json={"enabled": False, "expires_in": None, "team": None}).json()
    assert changed == {**rule, "enabled": False, "expires_in": None, "team": None}
    assert refusal(admin.patch(path, json={"condition": "args.amount >"})) == (422, "invalid_condition")
    assert admin.get(path).json() == changed
    replaced = admin.put(path, json={"name": "Stop", "effect": "deny"}).json()
    assert (replaced["tool"], replaced["enabled"], replaced["effect"]) == (None, True, "deny")
    assert admin.delete(path).status_code == 204
    assert refusal(admin.get(path)) == refusal(admin.get(f"/rules/{10**30}")) == (404, "not_found")


@on_sqlite
def test_stages_limits_and_routes_come_back_as_they_were_sent(admin):
    def sent_back(rule):
        body = {name: rule[name] for name in rule.keys() - {"id", "run_id", "created_at"}}
        return admin.put(f"/rules/{rule['id']}", json=body).json()

    daily = {"sum": "args.amount", "per": "context.customer", "max": 0.1, "window": 86400}
    small = admin.rule(
        name="S", effect="allow", limits=[daily, {"max": 2**53 + 1, "window": 60}], spot_check=1
    )
    assert small["limits"] == [daily, {"sum": None, "per": None, "max": 2**53 + 1, "window": 60}]
    large = admin.rule(name="L", effect="require", stages=[{"team": "Leads"}, {"min_approvals": 2}])
    assert large["stages"] == [{"team": "leads", "min_approvals": 1}, {"team": None, "min_approvals": 2}]
    route = admin.rule(name="R", effect="route", team="acme")
    assert [sent_back(rule) for rule in (small, large, route)] == [small, large, route]
    reset = admin.patch(f"/rules/{small['id']}", json={"limits": None, "spot_check": None}).json()
    assert reset == small | {"limits": [], "spot_check": 0}


@on_sqlite
def test_a_refusal_names_every_field_at_fault_and_a_name_must_be_free(admin):
    def fields(**body):
        return admin.post("/rules", json={"name": "N", "effect": "allow", **body}).json()["fields"].keys()

    limits = [{"max": -1, "window": 60}, {"max": 1, "window": 0.5, "sum": "1 +"}]
    assert fields(limits=limits, spot_check=2, team="a") == {
        *("limits.0.max", "limits.1.window", "limits.1.sum", "spot_check", "team")
    }
    for wrong in ("5", True, None):
        assert fields(limits=[{"max": wrong, "window": 60}]) == {"limits.0.max"}
    assert fields(effect="require", team="a", stages=[{"team": "b"}]) == {"stages"}
    assert fields(effect="route") == {"team"}
    _, other = (admin.rule(name=name, effect="deny") for name in ("Stop", "Other"))
    twin = {"name": " STOP", "effect": "deny"}
    for reply in (admin.post("/rules", json=twin), admin.patch(f"/rules/{other['id']}", json=twin)):
        assert (refusal(reply), reply.json()["fields"].keys()) == ((422, "name_taken"), {"name"})


@on_sqlite
def test_null_in_a_rule_means_the_default(admin):
    rule = admin.rule(effect="require", enabled=None, min_approvals=None)
    assert (rule["enabled"], rule["min_approvals"]) == (True, 1)
    path = f"/rules/{rule['id']}"
    assert admin.patch(path, json={"min_approvals": 2}).json()["min_approvals"] == 2
    assert admin.patch(path, json={"min_approvals": None}).json() == rule


@on_sqlite
def test_only_admins_change_rules_and_only_auditors_read_the_history(admin, auditor, decider, asker):
    path, body = f"/rules/{admin.rule(effect='deny')['id']}", {"name": "n", "effect": "allow"}
    for caller in (auditor, decider, asker):
        for reply in (
            caller.post("/rules", json=body),
            caller.put(path, json=body),
            caller.patch(path, json={}),
        ):
            assert refusal(reply) == (403, "role_required")
        assert caller.delete(path).status_code in (403, 404)
    assert [rule["effect"] for rule in auditor.get("/rules").json()["items"]] == ["deny"]
    assert decider.get("/rules").json()["items"] == []
    assert refusal(asker.get("/rules")) == (403, "role_required")
    assert refusal(asker.get("/audit")) == refusal(decider.get("/audit")) == (403, "role_required")


def test_the_history_is_filtered_paged_and_followed(asker, decider, auditor):
    decider.decide(asker.ask(), "deny", feedback="Too much")
    everything = auditor.everything("/audit", limit=3)
    assert [event["seq"] for event in everything] == list(range(1, len(everything) + 1))
    [denial] = auditor.everything(
        "/audit", kind="request.denied", tool="refund", since="2000-01-01T00:00:00Z"
    )
    assert (denial["via"], denial["data"]["feedback"]) == ("token", "Too much")
    asker.ask()
    assert [event["kind"] for event in auditor.everything("/audit", after=denial["seq"])] == [
        "request.created"
    ]
    assert auditor.everything("/audit", after=10**30) == []
    for time in ("2026-01-01T00:00:00", "0001-01-01T00:00:00+10:00", "soon"):
        assert refusal(auditor.get("/audit", params={"since": time})) == (422, "invalid")


def test_a_rules_terms_reach_an_outside_request_whose_approval_then_goes_stale(
    admin, asker, decider, pass_time
):
    terms = {"risk": "medium", "use_within": 60.0, "forbid_self_approval": True}
    assert terms.items() <= admin.rule(effect="require", **terms).items()
    odd = admin.post("/rules", json={"name": "Odd", "effect": "require", "risk": "grave"})
    assert odd.json()["fields"].keys() == {"risk"}
    request = asker.ask(risk="low", use_within=3600)
    approved = decider.decide(request, "approve").json()
    time_allowed = datetime.fromisoformat(approved["use_by"]) - datetime.fromisoformat(approved["decided_at"])
    assert (request["risk"], request["use_by"], time_allowed.total_seconds()) == ("medium", None, 60)
    pass_time(61)
    assert asker.read(request)["execution"]["status"] == "skipped"
    for _ in range(2):
        refused = asker.act(request, "start")
        assert (refused.status_code, refused.json()["code"]) == (409, "approval_void")
