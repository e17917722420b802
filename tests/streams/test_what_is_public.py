import json
from datetime import timedelta

import pytest
from attrs import define, evolve
from griptape.artifacts import TextArtifact
from griptape.common import DeltaMessage, TextDeltaMessageContent
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.memory.structure import SummaryConversationMemory
from griptape.structures import Agent, Pipeline, Workflow
from griptape.tasks import PromptTask
from griptape.tools import StructureRunTool
from pydantic import BaseModel, field_validator
from schema import Schema

from hitl_console import ask
from hitl_console.base import clock
from hitl_console.core import runs
from hitl_console.core.history import erasure, pruning
from hitl_console.core.requests import proposals
from hitl_console.core.requests.deciding import Decision
from hitl_console.core.runs import public
from hitl_console.streams import positions
from hitl_console.testing import ScriptedPromptDriver, call
from tests.streams.chat import Chat
from tests.support.agents import calling, crashing, tool
from tests.support.engine import do, refund

on_sqlite = pytest.mark.databases("sqlite")
REPLY, CARD = "Your refund is on its way.", "4111111111111111"


@define
class Letters(ScriptedPromptDriver):
    def try_stream(self, prompt_stack):
        for delta in super().try_stream(prompt_stack):
            if isinstance(delta.content, TextDeltaMessageContent):
                for letter in delta.content.text:
                    yield DeltaMessage(content=evolve(delta.content, text=letter))
            else:
                yield delta


def says(*replies, **options):
    return Letters(replies, stream=True, **options)


def agent(*replies, tools=(), **options):
    return Agent(tasks=[PromptTask(prompt_driver=says(*replies, **options), tools=list(tools))])


def longest(relayed):
    """The last partial of each message, each of which must have continued the one before."""
    texts = {}
    for partial in relayed:
        known = texts.get(partial.number, "")
        assert partial.text.startswith(known) or known.startswith(partial.text)
        texts[partial.number] = max(known, partial.text, key=len)
    return list(texts.values())


def sub_agent(*tools):
    driver = LocalStructureRunDriver(create_structure=lambda: agent("Internal words.", tools=tools))
    return StructureRunTool(name="Sub", description="Helps.", structure_run_driver=driver)


def with_summary():
    memory = SummaryConversationMemory(offset=0, prompt_driver=(driver := says(REPLY)))
    driver.script = lambda turn: "Internal words." if "summar" in turn.input.lower() else REPLY
    task = PromptTask(prompt_driver=driver)
    return Agent(tasks=[task], conversation_memory=memory, conversation_memory_strategy="per_task")


def steps(*replies):
    return [PromptTask(prompt_driver=says(reply), id=reply) for reply in replies]


def chained():
    first, last = steps("Internal words.", REPLY)
    return Workflow(tasks=[last.add_parent(first), first])


ONLY_THE_REPLY = {
    "a sub-agent": lambda: agent(call("Sub.run_structure", args=["Go"]), REPLY, tools=[sub_agent()]),
    "a model in a tool": lambda: agent(
        call("Tool.act"),
        REPLY,
        tools=[tool(lambda: says("Internal words.").run(TextArtifact("?")).to_text())],
    ),
    "a summary": with_summary,
    "a pipeline": lambda: Pipeline(tasks=steps("Internal words.", REPLY)),
    "a workflow": chained,
    "ReAct": lambda: agent(
        ["Internal words.", call("Tool.act")],
        f"Thought: Internal words.\nAnswer: {REPLY}",
        tools=[tool(lambda: "Internal")],
        use_native_tools=False,
    ),
    "ReAct on one line": lambda: agent(f"Thought: Internal words. Answer: {REPLY}"),
    "reasoning": lambda: agent(f"<think>Internal words.</think>\n\n{REPLY}"),
}


@on_sqlite
@pytest.mark.parametrize("factory", ONLY_THE_REPLY.values(), ids=ONLY_THE_REPLY)
def test_only_the_reply_is_streamed(engine, relayed, read, factory):
    run = engine.start_agent(factory)
    chat = read(run)
    assert longest(relayed) == chat.texts == [REPLY], run.error
    assert "Internal" not in json.dumps(chat.events)


def censor(task):
    task.output = TextArtifact(REPLY)


def charging(name, **options):
    return tool(lambda **_: "Done", schema=Schema({name: str}), **options)


REDACTING = {"options": {"redact": ["card"], "when": False}}
WHOLE = {
    "redact": lambda: agent(
        [f"I will charge {CARD} now.", call("Tool.act", card=CARD)],
        REPLY,
        tools=[charging("card", **REDACTING)],
    ),
    "a password": lambda: agent(
        [f"I will set x{CARD} now.", call("Tool.act", password=f"x{CARD}")],
        REPLY,
        tools=[charging("password")],
    ),
    "redact in a sub-agent": lambda: agent(
        [f"I will pass {CARD} on.", call("Sub.run_structure", args=[CARD])],
        REPLY,
        tools=[sub_agent(charging("card", **REDACTING))],
    ),
    "a check of the reply": lambda: Agent(tasks=[PromptTask(prompt_driver=says(CARD), on_after_run=censor)]),
}


@on_sqlite
@pytest.mark.parametrize("factory", WHOLE.values(), ids=WHOLE)
def test_nothing_goes_out_early_if_later_code_may_hide_it(engine, relayed, read, factory):
    assert read(engine.start_agent(factory)).texts == [REPLY]
    assert relayed == []


@on_sqlite
def test_a_credential_from_a_result_is_masked_in_the_next_turn_and_a_replay_says_nothing(
    engine, relayed, read
):
    tools = [tool(lambda: "password: Hunter22x"), tool(lambda: "Done", name="Gated", options={})]
    script = [["One moment.", call("Tool.act")], ["It is Hunter22x now.", call("Gated.act")], REPLY]
    request = engine.request(engine.start_agent(lambda: agent(*script, tools=tools)))
    engine.decide(request)
    assert longest(relayed) == read(request.run).texts == ["One moment.", "It is [redacted] now.", REPLY]
    assert [each.number for each in relayed] == sorted(each.number for each in relayed)


def test_a_wait_for_staff_is_neutral_and_a_reconnect_gets_the_rest_once(engine, read):
    request = engine.ask(["I will ask.", refund(order="Zanzibar")], REPLY)
    chat = read(request.run)
    assert (chat.texts, chat.waiting, chat.end) == (["I will ask."], [True], None)
    assert chat.events[0]["metadata"] == {"hitlRunId": str(request.run_id)}
    engine.advance(days=3)
    engine.decide(request, "deny", feedback="Zanzibar", note="Zanzibar")
    assert (read(request.run, chat).texts, chat.waiting) == (["I will ask.", REPLY], [False])
    assert chat.end["outcome"] == {"type": "success"}
    assert not any(word in json.dumps(chat.events) for word in ("Zanzibar", "olive", "Shop", str(request.pk)))
    before = len(chat.events)
    assert [each["type"] for each in read(request.run, chat).events[before:]] == [
        "RUN_STARTED",
        "RUN_FINISHED",
    ]


@on_sqlite
@pytest.mark.parametrize(
    "body", [lambda: ask("Zanzibar?", to="operator"), None], ids=["question", "recovery"]
)
def test_so_are_other_waits_for_staff(engine, read, body):
    run = engine.start_agent(calling(body) if body else calling(crashing([]), options={}))
    if not body:
        engine.decide(engine.request(run))
        engine.advance(minutes=5)
        assert engine.request(run).kind == "recovery"
    assert [each["type"] for each in read(run).events] == ["RUN_STARTED", "ACTIVITY_SNAPSHOT"]
    assert read(run).waiting == [True]


def test_a_question_is_an_interrupt_and_a_resume_goes_on_after_it(engine, read):
    asking = do("AskUserTool.ask_user", question="Use password: Hunter22x or not?", choices=["Yes", "No"])
    question = engine.ask(["One question.", asking], REPLY)
    chat = read(question.run)
    [interrupt] = chat.end["outcome"]["interrupts"]
    assert interrupt == {
        "id": str(question.pk),
        "reason": "input_required",
        "message": "Use password: [redacted] or not?",
        "responseSchema": {"type": "string", "enum": ["Yes", "No"]},
    }
    assert chat.waiting == []
    assert read(question.run, chat).end is None
    engine.decide(question, "answer", by="rita", answer="Yes")
    assert read(question.run, chat).texts == ["One question.", REPLY]
    assert positions.find(question.run, interrupt["id"], {}).number == 1


class Order(BaseModel):
    number: str

    @field_validator("number")
    @classmethod
    def is_known(cls, number):
        if number == "crash":
            raise RuntimeError("Internal words.")
        raise ValueError("No such order.")


@on_sqlite
def test_a_refused_answer_is_asked_again_with_no_internal_words(engine, cast, read):
    question = engine.request(engine.start_agent(calling(lambda: ask("Which?", form=Order))))
    for number, errors in [
        ("1", {"number": "No such order."}),
        ("crash", {"": "This answer was not accepted."}),
    ]:
        decision = Decision("answer", version=1, answer={"number": number})
        proposals.submit(actor=cast.actor("rita"), request_id=question.pk, decision=decision, typed={})
        assert read(question.run).end is None
        engine.work()
        assert read(question.run).end["outcome"]["interrupts"][0]["metadata"] == {"errors": errors}


@on_sqlite
def test_a_failure_and_a_cancel_look_alike_and_a_retry_goes_on(engine, cast, read):
    failed = read(engine.start_agent(lambda: 1 / 0))
    run = engine.start(["I will ask.", refund()], REPLY)
    runs.cancel_run(actor=cast.actor("rita"), run_id=run.pk)
    chat = read(run)
    for end in (failed.end, chat.end):
        assert (end["code"], end["message"]) == ("no_reply", "Sorry, this message could not be answered.")
    engine.decide(engine.request(engine.retry(run)))
    assert read(run, chat).texts == ["I will ask.", REPLY]
    assert positions.find(run, "", {}).message_id != f"{run.pk}.0"


@on_sqlite
def test_a_pruned_run_still_has_its_reply_and_an_erased_one_nothing(engine, cast, read):
    request = engine.ask(["I will ask.", refund()], REPLY)
    run, chat = request.run, read(request.run)
    engine.decide(request)
    assert pruning.prune_journals(actor=cast.actor("ada"), before=clock.now() + timedelta(days=1)) == 1
    assert (read(run, chat).texts, read(run).texts) == (["I will ask.", REPLY], [REPLY])
    erasure.erase_run(actor=cast.actor("ada"), run_id=run.pk)
    assert (read(run).texts, read(run).end["type"]) == ([], "RUN_FINISHED")


@on_sqlite
def test_it_takes_the_runs_customer_and_an_id_of_its_own(engine, get, read):
    run, other = engine.start(REPLY, on_behalf_of="kim"), engine.start(REPLY)
    kim = {"HITL-On-Behalf-Of": "kim"}
    assert Chat().read(get(run, kim).text).texts == [REPLY]
    assert [get(run, each).status_code for each in ({}, {"HITL-On-Behalf-Of": "lee"})] == [404, 404]
    for wrong in ("7", f"{run.pk}.x", read(other).last_id, str(other.pk)):
        assert get(run, kim | {"Last-Event-ID": wrong}).status_code == 422


@on_sqlite
@pytest.mark.parametrize("calls", [1, 2])
@pytest.mark.parametrize("action", ["deny", "approve"])
def test_staffs_words_are_no_reply_where_a_tools_result_is(engine, action, calls):
    def build():
        driver = says([call("Tool.act")] * calls)
        gated = tool(lambda: REPLY, options={"summary": "Refund"})
        return Agent(tasks=[PromptTask(prompt_driver=driver, tools=[gated], reflect_on_tool_use=False)])

    run = engine.start_agent(build)
    for request in engine.pending(run):
        engine.decide(request, action, feedback="A known fraudster.")
    state = public.read([run.pk])[run.pk]
    assert (state.has_ended, REPLY in (state.reply or "")) == (True, action == "approve")
    assert "fraudster" not in str(state)
