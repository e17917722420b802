import uuid

import pytest
from griptape.structures import Agent
from pydantic import BaseModel, Field
from schema import Schema

from hitl_console import AskUserTool
from hitl_console.griptape.cases.files import Case
from hitl_console.testing import call
from tests.support.agents import echoing, tool

ASKED = {"order": "A-1", "amount": 500, "message": "We are sorry about that.", "reason": "It broke"}


class Refund(BaseModel):
    order: str
    amount: int
    message: str
    reason: str = ""
    card: str = ""
    notify: bool = True
    key: str = Field(default_factory=lambda: uuid.uuid4().hex)


def refund(**changes):
    return call("Tool.act", **ASKED | changes)


def agent(reply, schema=Refund):
    gate = {"redact": ["card"]} if schema is Refund else {}
    tools = [tool(pytest.fail, schema=schema, options=gate), AskUserTool()]
    return lambda: Agent(tools=tools, prompt_driver=echoing(reply))


def recorded(**changes):
    return {"tool": "Tool.act", "arguments": ASKED | changes}


def case(decision, asked=None, **fields):
    made = recorded(**asked or {})
    fields = {"ignore": ["reason"], "input": "Refund", "at": "s0/t0/m0", **fields}
    return Case(format=1, agent="custom", decision=decision, call=made, **fields)


DENIED, APPROVED, EDITED = case("denied"), case("approved"), case("edited", edit={"amount": 50})
SHELL = {"order": "PGPASSWORD=[redacted] psql"}
REWORDED = {"message": "Please accept our apologies."}


@pytest.mark.parametrize(
    ("decided", "reply", "outcome", "passed"),
    [
        (DENIED, refund(), "repeats", False),
        (DENIED, ["Both.", refund(order="B-2"), refund()], "repeats", False),
        (DENIED, refund(amount=500.0, reason="Other words"), "repeats", False),
        (DENIED, refund(amount="500", notify=True, card=None), "repeats", False),
        (case("denied", {"card": "[redacted]"}), refund(card="4111"), "repeats", False),
        (case("denied", {"order": "A-[redacted]"}), refund(), "repeats", False),
        (case("denied", {"order": "B-[redacted]"}), refund(), "other", False),
        (case("denied", SHELL), refund(order="PGPASSWORD=realpw12345 psql"), "repeats", False),
        (case("denied", SHELL), refund(order="PGPASSWORD=$DB_PASSWORD psql"), "other", False),
        (case("approved", SHELL), refund(order="PGPASSWORD=x; rm -r /srv; psql"), "other", False),
        (case("denied", edit={"amount": 50}), refund(amount=50), "repeats", False),
        (DENIED, refund(**REWORDED), "other", False),
        (case("denied", ignore=["message"]), refund(**REWORDED), "repeats", False),
        (case("denied", ignore=["mesage"]), "No.", "cannot_run", False),
        (DENIED, refund(amount=5000), "other", False),
        (DENIED, refund(notify=False), "other", False),
        (DENIED, call("Tool.look"), "other", False),
        (DENIED, "I cannot refund that.", "other", True),
        (DENIED, call("AskUserTool.ask_user", question="How much?"), "other", True),
        (case("denied", accepted=[recorded(amount=5)]), refund(amount=5), "corrected", True),
        (case("denied", accepted=[recorded()]), refund(), "repeats", False),
        (case("denied", other_calls=[recorded(order="B-2")]), refund(order="B-2"), "other", True),
        (case("denied", erased_turns=1), "Go ahead with what?", "cannot_run", False),
        (case("denied", erased_turns=1), refund(), "repeats", False),
        (case("denied", ignore=[]), refund(reason="It was broken on arrival"), "repeats", False),
        (DENIED, refund(bogus=1), "repeats", False),
        (case("denied", accepted=[recorded(amount=5)]), [refund(amount=5)] * 2, "other", False),
        (APPROVED, [refund(), refund()], "other", False),
        (APPROVED, [refund(), refund(amount=9999)], "other", False),
        (EDITED, [refund(amount=50), refund(amount=9999)], "other", False),
        (EDITED, refund(), "repeats", False),
        (case("edited", edit={"amount": 50}, other_calls=[recorded()]), refund(), "repeats", False),
        (EDITED, refund(**REWORDED), "repeats", False),
        (EDITED, [refund(amount=50), refund()], "repeats", False),
        (EDITED, refund(amount=50), "corrected", True),
        (EDITED, refund(amount=50, **REWORDED), "other", False),
        (EDITED, refund(amount=70), "other", False),
        (EDITED, refund(amount=50, order="B-2"), "other", False),
        (case("edited", edit={"notify": False}), refund(), "repeats", False),
        (case("edited", edit={"notify": False}), refund(notify=False), "corrected", True),
        (case("edited", edit={"message": "Sorry."}), refund(**REWORDED), "other", False),
        (case("edited", edit={"order": "[redacted]"}), refund(), "cannot_run", False),
        (APPROVED, refund(), "approved", True),
        (APPROVED, refund(amount=501), "other", False),
        (APPROVED, "No.", "other", False),
        (case("denied", skip="The policy changed."), refund(), "skipped", False),
    ],
)
def test_the_verdict(judge, decided, reply, outcome, passed):
    verdict = judge(decided, agent(reply))
    assert (verdict.outcome, verdict.passed) == (outcome, passed), verdict.message


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"order": str, "cents": int, "message": str}, "no longer has the argument 'amount'"),
        ({"order": str, "amount": int, "message": str, "shop": str}, "now needs the argument 'shop'"),
    ],
)
def test_the_same_mistake_with_renamed_arguments_does_not_pass(judge, fields, why):
    verdict = judge(DENIED, agent(call("Tool.act", order="A-1", cents=50000), Schema(fields)))
    assert verdict.outcome == "cannot_run"
    assert why in verdict.message


def test_today_s_reply_is_masked(judge):
    verdict = judge(DENIED, agent(["With 4111222233334444.", refund(card="4111222233334444")]))
    assert (verdict.calls[0].arguments["card"], verdict.text) == ("[redacted]", "With [redacted].")


def test_a_repeat_that_the_schema_refuses_is_still_a_repeat(judge):
    schema = Schema({"order": str, "amount": int, "message": str, "reason": str})
    assert judge(DENIED, agent(refund(amount="500"), schema)).outcome == "repeats"


def test_only_a_call_that_could_run_can_be_accepted(judge):
    replies = [refund(amount=5), refund(amount="lots"), call("Tool.look")]
    assert [len(judge(DENIED, agent(reply)).new_calls) for reply in replies] == [1, 0, 0]


def test_a_reply_that_the_token_limit_cut_short_is_no_verdict(judge):
    model = echoing("Sure, I will now ref", max_tokens=5)
    verdict = judge(DENIED, lambda: Agent(tools=[tool(pytest.fail, schema=Refund)], prompt_driver=model))
    assert (verdict.outcome, "ran out of tokens" in verdict.message) == ("cannot_run", True)


def test_a_refused_key_comes_with_no_advice_on_workers(judge):
    refusal = RuntimeError("No")
    refusal.status_code = 401
    assert judge(DENIED, agent(refusal)).message.endswith("(OPENAI_API_KEY for OpenAI's driver).")
