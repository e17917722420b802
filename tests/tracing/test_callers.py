"""The `traceparent` of those who call the API."""

import asyncio

import httpx
import pytest
from django.test import override_settings
from opentelemetry.sdk.trace import TracerProvider

from hitl_client import AsyncClient
from hitl_console.accounts.models import User
from hitl_console.core.models import Request
from hitl_console.core.outside import reports
from tests.support.collector import outline
from tests.support.engine import decide, puppet_context
from tests.tracing.helpers import CALLER, SAMPLED, TRACE, UNSAMPLED

pytestmark = pytest.mark.databases("sqlite")
HELLO = {"agent": "puppet", "context": puppet_context("Hello.")}


def test_a_run_and_a_chats_turn_go_under_their_callers_span(engine, asker, sent):
    asker.headers.update(SAMPLED | {"tracestate": "shop=eu"})
    asker.made("/runs", HELLO)
    turn = {"threadId": "t", "runId": "1", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}
    asker.post("/agents/puppet/ag-ui", json=turn, headers={"HITL-On-Behalf-Of": "kim"}).raise_for_status()
    engine.work()

    places = [(span.trace_id, span.parent_id, span.state) for span in sent("invoke_agent")]
    assert places == [(TRACE, CALLER, "shop=eu")] * 2


def test_a_malformed_traceparent_begins_a_new_trace(engine, asker, sent):
    valid = SAMPLED["traceparent"]
    malformed = [
        *("", "nonsense", valid.upper(), valid[:-1], f"{valid}-more", f"{valid},{valid}", valid * 100),
        *(f"ff{valid[2:]}", valid.replace(TRACE, "0" * 32), valid.replace(CALLER, "0" * 16)),
    ]
    for header in malformed:
        headers = {"traceparent": header, "tracestate": "shop=eu"}
        assert asker.post("/runs", json=HELLO, headers=headers).status_code == 201
    engine.work()

    roots = sent("invoke_agent")
    assert {(span.parent_id, span.state) for span in roots} == {("", "")}
    assert len({span.trace_id for span in roots} - {TRACE}) == len(malformed)


def test_a_later_version_and_a_malformed_tracestate_keep_the_trace(engine, asker, sent):
    asker.headers.update({"traceparent": f"01-{TRACE}-{CALLER}-01-more", "tracestate": "no pairs"})
    asker.made("/runs", HELLO)
    engine.work()

    assert [(span.trace_id, span.state) for span in sent("invoke_agent")] == [(TRACE, "")]


def test_an_outside_agents_waits_go_under_its_span(engine, asker, decider, sent):
    asker.headers.update(SAMPLED)
    decider.decide(asker.ask(), "deny")
    asker.act(asker.ask(), "cancel")
    decider.decide(asker.made("/requests", {"kind": "question", "summary": "Why?"}), "answer", answer="So.")
    decider.decide(approval := asker.ask(), "approve")
    with override_settings(HITL_REPORT_SECONDS=0):
        asker.act(approval, "start")
    reports.ask_about_unreported()
    decider.decide(decider.pending()[0], "mark_failed")
    asker.ask(expires_in=60)
    asker.headers.update(UNSAMPLED)
    decider.decide(asker.ask(), "deny")
    engine.advance(seconds=61)

    assert outline(sent()) == [
        "wait_for_approval refund: denied",
        "wait_for_approval refund: cancelled",
        "wait_for_question: answered",
        "wait_for_approval refund: approved",
        "wait_for_recovery refund: answered",
        "wait_for_approval refund: expired",
    ]
    assert {(span.trace_id, span.parent_id) for span in sent()} == {(TRACE, CALLER)}


def test_an_admins_change_is_a_trace_of_its_own(caller, cast, sent, settings):
    User.objects.create(username="abe", roles=["admin"])
    admin = caller("ada")
    settings.HITL_SECOND_ADMIN = True
    assert admin.post("/rules", json={"name": "All", "effect": "allow", "tool": "refund"}).status_code == 202
    decide(cast.actor("abe"), Request.objects.get(), "deny")

    assert [(s.parent_id, s["hitl.request.source"], s["hitl.request.outcome"]) for s in sent()] == [
        ("", "change", "denied")
    ]


def test_a_repeat_under_another_span_adds_none(asker, decider, sent):
    body = {"tool": "refund", "arguments": {}}
    for headers in (SAMPLED, {}):
        request = asker.post("/requests", json=body, headers=headers | {"Idempotency-Key": "one"}).json()
    decider.decide(request, "approve")

    assert [span.parent_id for span in sent()] == [CALLER]


def test_the_clients_send_their_current_span(asker, transport, client, sent):
    def forward(request):
        reply = transport.handle_request(request)
        return httpx.Response(reply.status_code, content=reply.read())

    async def ask():
        http = httpx.AsyncClient(transport=httpx.MockTransport(forward))
        async with AsyncClient("http://localhost", asker.token, http=http) as other:
            await other.withdraw(await other.ask("async", {}))

    with TracerProvider(shutdown_on_exit=False).get_tracer("shop").start_as_current_span("order") as span:
        client.withdraw(client.ask("blocking", {}))
        asyncio.run(ask())
    client.withdraw(client.ask("outside", {}))

    assert [each.parent_id for each in sent()] == [f"{span.get_span_context().span_id:016x}"] * 2 + [""]
