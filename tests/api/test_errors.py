import json
from uuid import uuid4

import pytest
from django.db import OperationalError

from hitl_console.accounts import tokens
from hitl_console.accounts.models import Token
from hitl_console.core.models import Request, Run
from tests.api.calls import refusal

on_sqlite = pytest.mark.databases("sqlite")


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@on_sqlite
def test_routing_mistakes_are_problem_details(asker):
    assert refusal(asker.get("/nothing")) == (404, "no_such_route")
    assert refusal(asker.post("/runs/")) == (404, "no_such_route")
    assert refusal(asker.get("http://localhost/api/v2/runs")) == (404, "no_such_route")
    assert refusal(asker.get("/runs/not-an-id")) == (404, "not_found")
    assert refusal(asker.get(f"/requests/{uuid4()}")) == (404, "not_found")
    assert refusal(asker.get("/runs", headers={"Host": "elsewhere.invalid"})) == (400, "unknown_host")
    assert refusal(asker.get("/runs?" + "a=1&" * 2000)) == (400, "bad_request")
    assert refusal(asker.post("/docs")) == (405, "method_not_allowed")
    wrong_method = asker.delete("/runs")
    assert refusal(wrong_method) == (405, "method_not_allowed")
    assert wrong_method.headers["Allow"] == "GET, POST"


@on_sqlite
def test_every_route_refuses_a_query_parameter_that_the_document_does_not_name(admin):
    bodies = {
        "/runs": {"agent": "a"},
        "/requests": {"tool": "t", "arguments": {}},
        "/requests/{request_id}/decision": {"action": "deny", "version": 1},
        "/requests/{request_id}/comments": {"text": "Hello"},
        "/requests/{request_id}/release": {"claim": "0123456789abcdef"},
        "/agents/{name}/ag-ui": {"threadId": "t", "runId": "r", "messages": []},
        "/sessions/end": {"agent": "a", "session": "s"},
        "/requests/{request_id}/assign": {"user": None},
        **dict.fromkeys(("/rules", "/rules/{rule_id}"), {"name": "A", "effect": "deny"}),  # noqa: RUF024
    }
    kim = {"HITL-On-Behalf-Of": "kim"}
    for path, methods in admin.get("/openapi.json").json()["paths"].items():
        path = path.removeprefix("/api/v1")
        address = path.format(run_id=uuid4(), request_id=uuid4(), image_id=uuid4(), rule_id=1, name="puppet")
        for method, operation in methods.items():
            response = admin.request(method, f"{address}?agnet=a", json=bodies.get(path, {}), headers=kim)
            assert refusal(response) == (422, "unknown_field"), (method, path)
            known = [each for each in operation["parameters"] if each["in"] == "query"]
            names = ", ".join(each["name"] for each in known) or "none"
            assert response.json()["fields"]["agnet"].endswith(f"takes {names}.")
            assert [each["name"] for each in known if each["schema"].get("default") == ""] in ([], ["cursor"])
    assert not Request.objects.exists()


@on_sqlite
def test_an_empty_or_repeated_filter_is_refused_by_name(admin):
    for address in (
        *("/requests?agent=", "/requests?tool=%20", "/requests?kind=", "/requests?kind=other", "/runs?agent"),
        *("/requests?agent=a&agent=", "/requests?agent=&agent=a", "/requests?status=pending&status=denied"),
        *(
            "/audit?person=",
            "/audit?search=+",
            "/audit?tool=a&tool=b",
            "/requests?run_id=",
            "/requests?tool=%00",
        ),
    ):
        response = admin.get(address)
        assert refusal(response) == (422, "invalid"), address
        assert list(response.json()["fields"]) == [address.partition("?")[2].partition("=")[0]]
    assert admin.get("/requests?cursor=&agent=a&agent=a").json()["items"] == []


@on_sqlite
def test_only_a_live_token_gets_in(asker):
    for header in ("", "Bearer", "Bearer hitl_wrong", "Basic YTpi"):
        response = asker.get("/runs", headers={"Authorization": header})
        assert refusal(response) == (401, "unauthenticated")
        assert response.headers["WWW-Authenticate"] == "Bearer"
    secret = asker.headers["Authorization"].split()[1]
    assert asker.get("/runs", headers={"Authorization": f"bearer  {secret} "}).status_code == 200
    tokens.revoke_token(
        actor=tokens.authenticate(secret), token_id=Token.objects.exclude(last_used_at=None).get().pk
    )
    assert refusal(asker.get("/runs")) == (401, "unauthenticated")


def test_bad_bodies_are_refused_by_name_and_leave_nothing(asker):
    def with_arguments(text):
        return f'{{"tool": "t", "arguments": {text}}}'

    def with_fields(**fields):
        return json.dumps({"tool": "t", "arguments": {"a": 1}, **fields})

    cases = [
        ("{", 400, "malformed_json", None),
        (b"\xff\xfe\xfd", 400, "malformed_json", None),
        (with_arguments('{"a": ' + "9" * 5000 + "}"), 400, "malformed_json", None),
        ("", 422, "invalid", None),
        ("[]", 422, "invalid", None),
        ("null", 422, "invalid", None),
        ("{}", 422, "invalid", "tool"),
        ('{"\\ud800": 1}', 422, "invalid", None),
        (with_arguments("[]"), 422, "invalid", "arguments"),
        (with_arguments('{"a": NaN}'), 422, "invalid", "arguments"),
        (with_arguments('{"a": "\\u0000"}'), 422, "invalid", "arguments"),
        (with_arguments('{"\\ud800": 1}'), 422, "invalid", "arguments"),
        (with_arguments(nested(33)), 422, "arguments_too_deep", "arguments"),
        (with_arguments(nested(300_000)), 422, "body_too_deep", None),
        (with_fields(arguments={"a": "x" * 2**20}), 422, "arguments_too_large", "arguments"),
        (with_fields(preview="x" * 2**21), 413, "body_too_large", None),
        (with_fields(summary="x" * 100_001), 422, "summary_too_long", "summary"),
        (with_fields(min_approval=2), 422, "unknown_field", "min_approval"),
        (with_fields(min_approvals=True), 422, "invalid", "min_approvals"),
        (with_fields(min_approvals=0), 422, "invalid", "min_approvals"),
        (with_fields(risk="severe"), 422, "invalid", "risk"),
        (with_fields(expires_in=1e300), 422, "invalid", "expires_in"),
        (with_fields(expires_in=float("nan")), 422, "invalid", "expires_in"),
        (with_fields(expires_in=1e-9), 422, "invalid", "expires_in"),
        (with_fields(redact=["b"]), 422, "invalid", "redact"),
        (with_fields(editable=["b"]), 422, "invalid", "editable"),
        (with_fields(when=False), 422, "invalid", "when"),
        (with_fields(idempotent=True), 422, "unknown_field", "idempotent"),
        (with_fields(tool=" "), 422, "invalid", "tool"),
        (with_fields(schema={"type": "string"}), 422, "invalid", "schema"),
        (with_fields(schema={"properties": 1}), 422, "invalid", "schema"),
        (with_fields(schema={"$schema": "//["}), 422, "invalid", "schema"),
        (with_fields(schema={"pattern": "a{99999999999999999999}"}), 422, "invalid", "schema"),
        (
            with_fields(schema={"$schema": "http://json-schema.org/draft-03/schema#"}),
            422,
            "invalid",
            "schema",
        ),
        (with_fields(schema={"anyOf": [{}] * 40_000}), 422, "schema_too_large", "schema"),
        (with_fields(arguments={"a": [*range(100, 1101)]}, redact=["a"]), 422, "redact_too_large", "redact"),
    ]
    for body, status, code, field in cases:
        for headers in ({}, {"Idempotency-Key": "k"}):
            response = asker.post("/requests", content=body, headers=headers)
            assert refusal(response) == (status, code), body[:80]
            assert field is None or field in response.json()["fields"], body[:80]
    assert not Request.objects.exists()
    assert asker.post("/requests", content=with_arguments(nested(32))).status_code == 201


@on_sqlite
def test_no_depth_of_nesting_falls_between_the_guards(asker):
    for depth in range(800, 1000):
        body = f'{{"tool": "t", "arguments": {nested(depth)}}}'
        response = asker.post("/requests", content=body, headers={"Idempotency-Key": "k"})
        assert refusal(response) in [(422, "arguments_too_deep"), (422, "body_too_deep")]


@on_sqlite
def test_overlong_text_is_refused(asker, decider):
    long = "x" * 100_001
    assert refusal(asker.post("/runs", json={"agent": "a", "input": long})) == (422, "input_too_long")
    assert not Run.objects.exists()
    request = asker.ask()
    assert refusal(decider.decide(request, "deny", feedback=long)) == (422, "feedback_too_long")
    assert decider.decide(request, "deny", feedback=long[1:]).json()["feedback"] == long[1:]


@on_sqlite
@pytest.mark.parametrize(
    ("error", "expected"),
    [(OperationalError, (503, "database_unavailable")), (ZeroDivisionError, (500, "internal_error"))],
)
def test_a_failure_of_ours_is_problem_details_that_tell_nothing(asker, monkeypatch, caplog, error, expected):
    def fail(secret):
        raise error("inner detail")

    monkeypatch.setattr(tokens, "authenticate", fail)
    response = asker.get("/runs")
    assert refusal(response) == expected
    assert "inner detail" not in response.text
    assert "inner detail" in caplog.text
