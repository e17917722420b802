"""A hosted run's trace. Here every wait parks, so each decision brings a new attempt and a replay."""

import pytest
from griptape.artifacts import ErrorArtifact, TextArtifact
from griptape.drivers.prompt.openai import OpenAiChatPromptDriver
from griptape.structures import Agent, Pipeline
from griptape.tasks import CodeExecutionTask, PromptTask

from hitl_console import confirm
from hitl_console.core import runs
from hitl_console.core.models import UnsentSpan
from hitl_console.core.tracing import process, rows
from hitl_console.griptape.rehearsal import rehearse
from hitl_console.testing import ScriptedPromptDriver, call
from tests.support.agents import calling, crashing, echoing, tool
from tests.support.collector import outline
from tests.support.engine import decide, do, refund, start_puppet
from tests.support.openai_mock import KEY, openai_mock
from tests.tracing.helpers import CALLER, CHAT, SAMPLED, TRACE, UNSAMPLED

DAY = 24 * 3600


def test_a_run_is_one_trace_across_parks_and_days_and_a_replay_adds_no_span(engine, sent):
    headers = SAMPLED | {"tracestate": "shop=eu"}
    run = engine.start(do("lookup", text="A-1"), refund(), refund(60), trace_headers=headers)
    engine.advance(days=2)
    engine.decide(first := engine.request(run), arguments={"order": "A-1", "amount": 40})
    engine.decide(engine.request(run), "deny", feedback="No.")

    (root,), waits = sent("invoke_agent"), sent("wait")
    assert sorted(outline(sent())) == sorted(
        [
            "invoke_agent puppet",
            *[CHAT] * 4,
            "  execute_tool Shop.lookup",
            "  wait_for_approval Shop.refund: approved",
            "  execute_tool Shop.refund",
            "  wait_for_approval Shop.refund: denied",
        ]
    )
    assert (root.trace_id, root.parent_id, root.has_failed) == (TRACE, CALLER, False)
    assert {span.state for span in sent()} == {"shop=eu"}
    assert min(root.seconds, waits[0].seconds) >= 2 * DAY
    about = {
        "gen_ai.agent.name": "puppet",
        "gen_ai.conversation.id": str(run.conversation_id),
        "hitl.run.id": str(run.pk),
    }
    assert root.attributes == about | {
        "gen_ai.operation.name": "invoke_agent",
        "hitl.run.status": "succeeded",
    }
    assert root.resource["service.name"] == "hitl-console"
    assert waits[0].attributes == about | {
        "hitl.request.id": str(first.pk),
        "hitl.request.kind": "approval",
        "hitl.request.source": "gate",
        "hitl.request.tool": "Shop.refund",
        "hitl.request.risk": "medium",
        "hitl.request.outcome": "approved",
        "hitl.request.automatic": False,
        "hitl.request.edited": True,
    }


def test_a_real_drivers_turn_and_its_call_follow_the_conventions(engine, sent):
    def agent(key):
        driver = OpenAiChatPromptDriver(model="gpt-4o", base_url=mock.url, api_key=key, max_tokens=99)
        clients.append(driver.client)
        return Agent(tools=[tool(lambda: "Done.")], prompt_driver=driver)

    clients = []
    with openai_mock(lambda said: "Bye." if said[-1]["role"] == "tool" else [("Tool_act", {})]) as mock:
        engine.start_agent(lambda: agent(KEY))
        engine.start_agent(lambda: agent("a-wrong-key"))
    for client in clients:
        client.close()

    (first, second, refused), (called,) = sent("chat gpt-4o"), sent("execute_tool")
    assert (first.kind, called.kind) == ("CLIENT", "INTERNAL")
    assert first.attributes.items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.request.model", "gpt-4o"),
        ("gen_ai.request.max_tokens", 99),
        ("gen_ai.usage.input_tokens", 11),
        ("gen_ai.usage.output_tokens", 7),
    }
    assert [each["gen_ai.response.finish_reasons"] for each in (first, second)] == [["tool_call"], ["stop"]]
    assert called.attributes.items() >= {
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "Tool.act"),
        ("gen_ai.tool.type", "function"),
        ("gen_ai.tool.call.id", "same"),
    }
    assert (refused.has_failed, refused["error.type"]) == (True, "AuthenticationError")


@pytest.mark.parametrize(
    ("asking", "decision", "wait"),
    [
        (do("ship", order="A-1"), {}, "wait_for_approval Shop.ship: approved"),
        (do("ship", order="A-1"), {"action": "deny"}, "wait_for_approval Shop.ship: denied"),
        (
            do("AskUserTool.ask_user", question="Which?"),
            {"action": "answer", "answer": "This.", "by": "rita"},
            "wait_for_question AskUserTool.ask_user: answered",
        ),
        (
            do("review", subject="It"),
            {"action": "answer", "answer": {"approved": True}},
            "wait_for_question Shop.review: answered",
        ),
    ],
)
def test_a_call_that_parks_halfway_is_one_span_around_its_wait(engine, sent, asking, decision, wait):
    engine.decide(engine.ask(asking), **decision)

    called = f"  execute_tool {asking['name']}"
    assert outline(sent()) == ["invoke_agent puppet", CHAT, called, f"    {wait}", CHAT]
    assert sent("execute_tool")[0].seconds > sent("wait")[0].seconds


def test_an_agent_inside_a_tool_and_a_code_task_nest(engine, sent):
    def delegate():
        return calling(lambda: "Paid.", name="Tool", options={})().run("Pay.").output

    def check(_):
        return TextArtifact(str(bool(confirm("Publish?"))))

    def pipeline():
        ask = PromptTask(tools=[tool(delegate, name="Boss")], prompt_driver=echoing(call("Boss.act")))
        return Pipeline(tasks=[ask, CodeExecutionTask(on_run=check, id="check")])

    run = engine.start_agent(pipeline)
    engine.decide(engine.request(run))
    engine.decide(engine.request(run))

    assert outline(sent()) == [
        "invoke_agent custom",
        CHAT,
        "  execute_tool Boss.act",
        f"  {CHAT}",
        "    wait_for_approval Tool.act: approved",
        "    execute_tool Tool.act",
        f"  {CHAT}",
        CHAT,
        "  run_task check",
        "    wait_for_approval: approved",
    ]


def test_a_cancel_ends_every_open_span_once_and_a_retry_stays_in_the_trace(engine, cast, sent):
    run = engine.start(do("ship", order="A-1"))
    runs.cancel_run(actor=cast.actor("rita"), run_id=run.pk)
    engine.decide(engine.request(engine.retry(run)))

    assert outline(sent()) == [
        "invoke_agent puppet",
        CHAT,
        "  execute_tool Shop.ship",
        "    wait_for_approval Shop.ship: cancelled",
        "  invoke_agent puppet",
        "    execute_tool Shop.ship",
        "      wait_for_approval Shop.ship: approved",
        f"  {CHAT}",
    ]
    assert [span["hitl.run.status"] for span in sent("invoke_agent")] == ["cancelled", "succeeded"]
    assert [span.attributes.get("hitl.interrupted") for span in sent("execute_tool")] == [True, None]


def test_a_cancel_during_a_call_that_had_asked_sends_its_span_once(engine, cast, sent):
    def body():
        confirm("Go?")
        runs.cancel_run(actor=cast.actor("rita"), run_id=run.pk)
        return "Went."

    engine.decide(engine.request(run := engine.start_agent(calling(body))))

    wait = "    wait_for_approval Tool.act: approved"
    assert outline(sent()) == ["invoke_agent custom", CHAT, "  execute_tool Tool.act", wait]


def test_a_run_that_no_worker_ever_took_has_its_span(engine, cast, sent):
    runs.cancel_run(actor=cast.actor("rita"), run_id=start_puppet(cast.actor("rita")).pk)

    assert [(span.name, span["hitl.run.status"]) for span in sent()] == [("invoke_agent puppet", "cancelled")]


def test_an_expiry_and_a_rules_decision_are_outcomes(engine, sent):
    engine.start(gate={"expires_in": 60})
    engine.advance(seconds=61)
    engine.rule("deny")
    engine.start()

    outcomes = [(span["hitl.request.outcome"], span["hitl.request.automatic"]) for span in sent("wait")]
    assert outcomes == [("expired", False), ("denied", True)]
    assert (len(sent("invoke_agent")), sent("execute_tool")) == (2, [])


@pytest.mark.parametrize("finding", ["mark_done", "retry"])
def test_a_recovery_is_a_wait_with_what_people_found(engine, sent, finding):
    run = engine.start_agent(calling(crashing([]), options={}))
    engine.decide(engine.request(run))
    engine.advance(minutes=5)
    engine.decide(engine.request(run), finding)

    (recovery,) = sent("wait_for_recovery")
    assert recovery["hitl.request.finding"] == finding
    assert recovery.parent_id == sent("invoke_agent")[0].id


@pytest.mark.parametrize(
    ("body", "kind"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: ErrorArtifact("No."), "RuntimeError")]
)
def test_a_tool_that_fails_marks_its_own_span_and_a_failed_run_marks_the_runs(engine, sent, body, kind):
    engine.start_agent(calling(body))
    engine.start_agent(lambda: 1 / 0)

    (called,), (carried_on, failed) = sent("execute_tool"), sent("invoke_agent")
    assert (called.has_failed, called["error.type"], carried_on.has_failed) == (True, kind, False)
    assert (failed.has_failed, failed["error.type"], failed["hitl.run.status"]) == (
        True,
        "run_failed",
        "failed",
    )


def test_a_turns_parallel_calls_each_have_one_span(engine, sent):
    run = engine.start([do("ship", order="A-1"), do("ship", order="A-2"), do("lookup", text="it")])
    for request in engine.pending(run):
        engine.decide(request)

    assert len(outline(sent())) == 8
    assert {span.parent_id for span in sent("wait")} == {span.id for span in sent("execute_tool Shop.ship")}


@pytest.mark.parametrize(
    ("headers", "sampler", "is_sent"),
    [
        (UNSAMPLED, "parentbased_always_on", False),
        (SAMPLED, "parentbased_always_off", True),
        ({}, "parentbased_always_off", False),
        ({}, "parentbased_always_on", True),
    ],
)
def test_sampling_is_decided_once_when_the_run_starts(engine, sent, trace_with, headers, sampler, is_sent):
    trace_with(OTEL_TRACES_SAMPLER=sampler)
    request = engine.ask(trace_headers=headers)
    sent()
    trace_with(OTEL_TRACES_SAMPLER="always_off" if is_sent else "always_on")

    assert engine.decide(request).run.status == "succeeded"
    assert len(sent()) == (5 if is_sent else 0)


def test_what_a_command_starts_and_ends_is_sent_by_a_worker(engine, cast, sent, monkeypatch):
    def in_a_command(work):
        with monkeypatch.context() as patch:
            patch.setattr(process, "sender", None)
            return work()

    run = in_a_command(lambda: start_puppet(cast.actor("rita"), input="My secret plan"))
    engine.work()
    in_a_command(lambda: decide(cast.actor("olive"), engine.request(run)))
    in_a_command(lambda: runs.cancel_run(actor=cast.actor("rita"), run_id=run.pk))
    assert "secret plan" not in str(list(UnsentSpan.objects.values()))
    for _ in range(2):
        rows.send_unsent()

    assert outline(sent()) == ["invoke_agent puppet", CHAT, "  wait_for_approval Shop.refund: approved"]


def test_a_turn_that_its_sdk_traces_too_is_counted_once(engine, sent):
    def reply(_):
        counts = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5, "gen_ai.response.id": "r1"}
        with process.sender._for_agents.get_tracer("sdk").start_as_current_span("create", attributes=counts):
            return "Hello."

    engine.start_agent(lambda: Agent(prompt_driver=ScriptedPromptDriver(reply)))
    counted = [span.name for span in sent() if "gen_ai.usage.input_tokens" in span.attributes]
    assert (counted, sent("create")[0]["gen_ai.response.id"]) == (["chat scripted"], "r1")


def test_a_rehearsal_sends_nothing(sent):
    rehearse()

    assert sent() == []


def test_nothing_is_stored_when_tracing_is_off(engine):
    request = engine.decide(engine.ask(do("ship", order="A-1"), trace_headers=SAMPLED))

    assert (request.run.status, request.run.trace, request.trace) == ("succeeded", None, None)
    assert not UnsentSpan.objects.exists()
