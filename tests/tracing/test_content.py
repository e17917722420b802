import json

import pytest
from griptape.structures import Agent
from opentelemetry import trace
from schema import Schema

from hitl_console import current_run
from hitl_console.core import runs
from hitl_console.testing import ScriptedPromptDriver, call
from tests.support.agents import calling, echoing, tool
from tests.support.engine import do, refund
from tests.tracing.helpers import WITH_CONTENT

pytestmark = pytest.mark.databases("sqlite")
CARD = "4111 1111 1111 1234"


def leak(**_):
    raise ValueError("PRIVATE, with password=hunter2-and-more")


def test_by_default_no_span_holds_a_word_that_anyone_wrote(engine, collector, sent):
    script = [
        ["PRIVATE thought", do("lookup", text="PRIVATE")],
        refund(order="PRIVATE"),
        do("AskUserTool.ask_user", question="PRIVATE?"),
    ]
    run = engine.start(*script, input="PRIVATE", context={"note": "PRIVATE"}, on_behalf_of="PRIVATE")
    engine.decide(engine.request(run), feedback="PRIVATE")
    engine.decide(engine.request(run), "answer", answer="PRIVATE", by="rita")
    engine.start_agent(calling(leak))
    engine.start_agent(leak)

    assert len(sent()) == 15
    assert not any(word in collector.raw for word in (b"PRIVATE", b"olive", b"rita"))


def test_content_comes_in_the_conventions_shapes(engine, sent, trace_with):
    trace_with(**WITH_CONTENT)
    engine.decide(engine.ask(refund(), input="Refund me."), feedback="Fine.")

    (root,), (first, second) = sent("invoke_agent"), sent("chat")
    (wait,), (called,) = sent("wait"), sent("execute_tool")
    asked = {"role": "user", "parts": [{"type": "text", "content": "Refund me."}]}
    arguments, tag = {"order": "A-1", "amount": 50}, called["gen_ai.tool.call.id"]
    parts = [{"type": "tool_call", "id": tag, "name": "Shop.refund", "arguments": arguments}]
    assert json.loads(root["gen_ai.input.messages"]) == [asked]
    assert "Refunded 50" in json.loads(root["gen_ai.output.messages"])[0]["parts"][0]["content"]
    assert json.loads(first["gen_ai.input.messages"])[-1] == asked
    assert json.loads(first["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": parts, "finish_reason": "tool_call"}
    ]
    result = json.loads(second["gen_ai.input.messages"])[-1]
    assert (result["role"], result["parts"][0]["id"]) == ("tool", tag)
    assert json.loads(called["gen_ai.tool.call.arguments"]) == arguments
    assert called["gen_ai.tool.call.result"] == "Refunded 50 on A-1."
    assert (wait["hitl.content.feedback"], wait["hitl.content.decided_by"]) == ("Fine.", "olive")


@pytest.mark.parametrize("is_native", [True, False])
def test_a_value_is_masked_even_in_the_turns_before_a_call_redacts_it(
    engine, collector, sent, trace_with, is_native
):
    def agent():
        schema, options = Schema({"card": str, "pin": str}), {"redact": ["card", "pin"]}
        pay = tool(lambda card, pin: json.dumps({"paid": card}), "Pay", schema, options)
        model = echoing(call("Tool.act"), call("Pay.act", card=CARD, pin="¤¥"), use_native_tools=is_native)
        return Agent(tools=[tool(lambda: f"On file: {CARD}"), pay], prompt_driver=model)

    trace_with(**WITH_CONTENT)
    engine.decide(engine.request(engine.start_agent(agent, f"Use {CARD}.")), feedback=f"{CARD} is fine.")

    assert len(sent()) == 7
    assert "Use [redacted]." in sent("chat")[0]["gen_ai.input.messages"]
    assert not any(each.encode() in collector.raw for each in (CARD, "¤¥", "u00a4"))


def test_credentials_are_masked_also_where_a_model_repeats_them(engine, collector, sent, trace_with):
    trace_with(**WITH_CONTENT, SHOP_API_KEY="k3y-of-the-worker")
    found = "password=s3cr3t-w0rd-77 for k3y-of-the-worker"
    model = echoing(call("Tool.act"), "Type s3cr3t-w0rd-77 there.")
    engine.start_agent(lambda: Agent(tools=[tool(lambda: found)], prompt_driver=model))
    engine.start_agent(calling(leak))

    failed = sent("execute_tool")[1]
    assert "Type [redacted] there." in sent("chat")[1]["gen_ai.output.messages"]
    assert failed.message == "PRIVATE, with password=[redacted]"
    assert "in leak" in failed.events["exception"]["exception.stacktrace"]
    assert not any(each in collector.raw for each in (b"s3cr3t", b"k3y-of", b"hunter2"))


def test_a_limit_on_length_cuts_a_value_only_once_it_is_masked(engine, sent, trace_with):
    def pay(card):
        trace.get_current_span().set_attribute("shop.note", f"Paid with {card}, at the till.")
        return "Paid."

    trace_with(OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="20")
    agent = calling(pay, {"card": CARD}, schema=Schema({"card": str}), options={"redact": ["card"]})
    engine.decide(engine.request(engine.start_agent(agent)))

    assert sent("execute_tool")[0]["shop.note"] == "Paid with [redacted]"


def test_what_a_tool_adds_to_its_span_is_masked_in_every_shape(engine, collector, sent):
    def pay(card):
        shapes = {"text": f"To {card}", "list": [card], "json": json.dumps([card]), "bytes": card.encode()}
        span = trace.get_current_span()
        span.set_attributes({f"shop.{name}": value for name, value in shapes.items()})
        span.set_attributes({"shop.api.key": "k3y-0f-the-bank", "gen_ai.prompt.0.content": "PRIVATE"})
        span.add_event(f"Paid {card}", {"to": card})
        return "Paid."

    agent = calling(pay, {"card": CARD}, schema=Schema({"card": str}), options={"redact": ["card"]})
    engine.decide(engine.request(engine.start_agent(agent)))

    (called,) = sent("execute_tool")
    assert (called["shop.text"], called["shop.list"]) == ("To [redacted]", ["[redacted]"])
    assert called.events == {"Paid [redacted]": {"to": "[redacted]"}}
    assert not any(each.encode() in collector.raw for each in (CARD, "k3y-0f", "PRIVATE"))


def test_a_cancel_during_the_turn_that_redacts_a_value_does_not_bare_it(engine, cast, sent, trace_with):
    def model(_):
        runs.cancel_run(actor=cast.actor("rita"), run_id=current_run().id)
        return call("Tool.act", card=CARD)

    trace_with(**WITH_CONTENT)
    pay = tool(str, schema=Schema({"card": str}), options={"redact": ["card"]})
    engine.start_agent(lambda: Agent(tools=[pay], prompt_driver=ScriptedPromptDriver(model)), f"Use {CARD}.")

    assert "Use [redacted]." in sent("chat")[0]["gen_ai.input.messages"]


def test_odd_and_huge_text_costs_no_span(engine, sent, trace_with):
    trace_with(**WITH_CONTENT)
    run = engine.start_agent(calling(lambda: "\ud800\0[" + "word " * 100_000))

    assert (run.status, len(sent())) == ("succeeded", 4)
    result = json.loads(sent("chat")[1]["gen_ai.input.messages"])[-1]["parts"][0]["response"]
    assert 10_000 < len(result) < 21_000
