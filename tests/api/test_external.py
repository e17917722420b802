import pytest

from tests.api.calls import at_once, refusal

on_sqlite = pytest.mark.databases("sqlite")
CLAIM = {"claim": "0123456789abcdef"}


def test_a_request_goes_from_asking_to_a_result_in_the_history(asker, decider, admin):
    request = asker.ask(summary="Refund {amount:,.2f} on {order} {nothing} {order.__class__}", expires_in=60)
    assert set(request) == {
        *("evidence", "evidence_stale", "left_out", "assignee", "comments", "stages"),
        *("id", "run_id", "agent", "kind", "status", "version", "tool", "activity", "summary", "preview"),
        *("arguments", "original_arguments", "schema", "risk", "team", "min_approvals", "votes", "feedback"),
        *(
            "context",
            "on_behalf_of",
            "concealed",
            "may_have_run",
            "answer",
            "execution",
            "created_at",
            "expires_at",
            "decided_at",
            "use_by",
        ),
    }
    assert request["summary"] == "Refund 120.00 on A-1 {nothing} {order.__class__}"
    assert (request["run_id"], request["team"], request["status"]) == (None, None, "pending")
    assert request["execution"] == {"status": "not_started", "result": None}
    assert refusal(asker.act(request, "start")) == (409, "request_pending")

    decider.decide(request, "approve", arguments={"order": "A-1", "amount": 80})
    assert refusal(asker.act(request, "finish")) == (409, "not_started")
    started = asker.act(request, "start").json()
    assert (started["arguments"]["amount"], started["original_arguments"]["amount"]) == (80, 120)
    assert refusal(asker.act(request, "start")) == (409, "already_started")
    assert refusal(asker.act(request, "cancel")) == (409, "already_started")

    finished = asker.act(request, "finish", result={"receipt": "é"}).json()
    assert finished["execution"] == {"status": "succeeded", "result": '{"receipt":"é"}'}
    assert refusal(asker.act(request, "finish", status="failed")) == (409, "already_finished")
    last = admin.get("/audit", params={"request_id": request["id"]}).json()["items"][-1]
    assert (last["kind"], last["data"]["result"]) == ("action.finished", '{"receipt":"é"}')


def test_racing_starts_let_one_through(asker, decider):
    request = asker.ask()
    decider.decide(request, "approve")
    replies = at_once([lambda n=n: asker.act(request, "start", claim=f"{n:016}") for n in range(6)])
    assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]


@on_sqlite
def test_only_the_same_claim_repeats_a_start_and_only_until_the_finish(asker, decider):
    request = asker.ask()
    decider.decide(request, "approve")
    assert asker.act(request, "start", **CLAIM).status_code == 200
    assert asker.act(request, "start", **CLAIM).status_code == 200
    assert refusal(asker.act(request, "start")) == (409, "already_started")
    assert refusal(asker.act(request, "start", claim="x" * 16)) == (409, "already_started")
    assert asker.act(request, "finish", status=None).json()["execution"]["status"] == "succeeded"
    assert refusal(asker.act(request, "start", **CLAIM)) == (409, "already_started")


@on_sqlite
def test_only_the_creator_starts_and_finishes(asker, decider, admin, stranger):
    request = asker.ask()
    decider.decide(request, "approve")
    for verb in ("start", "finish"):
        assert refusal(admin.act(request, verb)) == (403, "not_your_request")
        assert refusal(stranger.act(request, verb)) == (404, "not_found")
    assert refusal(decider.act(request, "cancel")) == (403, "not_your_request")
    assert refusal(decider.post("/requests", json={"tool": "t", "arguments": {}})) == (403, "role_required")
    assert admin.act(request, "cancel").json()["execution"]["status"] == "skipped"
    assert refusal(asker.act(request, "start")) == (409, "approval_void")


@on_sqlite
def test_a_withdrawn_or_denied_request_never_starts(asker, decider):
    withdrawn, denied = asker.ask(), asker.ask()
    assert asker.act(withdrawn, "cancel", reason="Not needed").json()["status"] == "cancelled"
    assert refusal(decider.decide(withdrawn, "approve")) == (409, "request_cancelled")
    assert refusal(asker.act(withdrawn, "start")) == (409, "request_cancelled")
    decider.decide(denied, "deny")
    assert refusal(asker.act(denied, "start")) == (409, "request_denied")


@on_sqlite
def test_rules_see_requests_with_no_run(asker, admin):
    admin.rule(effect="allow", tool="refund", condition="args.amount < 20")
    admin.rule(effect="deny", condition="has(context.frozen)", feedback="Frozen.")
    admin.rule(effect="require", agent="billing", team="finance", min_approvals=2)
    small = asker.ask(arguments={"amount": 5})
    assert small["status"] == "approved"
    assert asker.act(small, "start").status_code == 200
    assert asker.ask(arguments={"amount": 5}, risk="high")["status"] == "pending"
    frozen = asker.ask(context={"frozen": True})
    assert (frozen["status"], frozen["feedback"]) == ("denied", "Frozen.")
    held = asker.ask(agent="billing")
    assert (held["team"], held["min_approvals"]) == ("finance", 2)


@on_sqlite
def test_a_deny_rule_made_after_the_approval_spends_it_for_good(asker, decider, admin):
    request = asker.ask()
    decider.decide(request, "approve")
    rule = admin.rule(effect="deny")
    assert refusal(asker.act(request, "start")) == (409, "denied_by_rule")
    admin.delete(f"/rules/{rule['id']}")
    assert refusal(asker.act(request, "start")) == (409, "approval_void")


def test_a_redacted_value_is_in_no_reply(asker, decider, admin):
    secret = 'pa"ss-é-wxyz'
    request = asker.ask(
        arguments={"card": secret, "memo": "x" * 195 + secret, "amount": 1},
        redact=["card"],
        summary="{card} {memo}",
        preview=f"Charge {secret}",
        context={"ticket": secret},
        schema={
            "properties": {"card": {"default": secret, "anyOf": [{"const": secret}, {"enum": [secret]}]}},
            "$defs": {"Payer": {"properties": {"default": {"type": "string", "examples": [secret]}}}},
        },
    )
    replies = [
        decider.decide(request, "approve", feedback=secret, arguments={**request["arguments"], "amount": 2}),
        asker.act(request, "start"),
        asker.act(request, "finish", result={"charged": secret}),
        admin.get("/requests"),
        admin.get("/audit"),
    ]
    for reply in replies:
        assert reply.status_code == 200
        assert "[redacted]" in reply.text
        assert "wxyz" not in reply.text
    assert "pa" not in request["summary"]


@on_sqlite
def test_a_redacted_value_that_is_also_a_word_of_the_schema_leaves_it_working(asker, decider):
    schema = {"properties": {"title": {"type": "string"}}, "required": ["title"]}
    request = asker.ask(arguments={"title": "A", "word": "string"}, redact=["word"], schema=schema)
    assert request["schema"] == schema
    assert decider.decide(request, "approve", arguments={"title": "B"}).status_code == 200


@on_sqlite
def test_a_schema_that_breaks_only_when_used_refuses_the_edit(asker, decider):
    request = asker.ask(schema={"properties": {"amount": {"$ref": "#/required"}}, "required": ["amount"]})
    edit = decider.decide(request, "approve", arguments={"order": "A-1", "amount": 1})
    assert refusal(edit) == (422, "invalid")


@pytest.mark.parametrize("read", ["one", "list", "start"])
def test_expiry_shows_with_no_worker(asker, pass_time, read):
    request = asker.ask(expires_in=60)
    pass_time(61)
    if read == "one":
        assert asker.read(request)["status"] == "expired"
    elif read == "list":
        assert [item["status"] for item in asker.get("/requests").json()["items"]] == ["expired"]
    else:
        assert refusal(asker.act(request, "start")) == (409, "request_expired")
