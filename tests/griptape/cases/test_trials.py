"""What a model is sent when a case is put to its agent, and that nothing else runs."""

from datetime import date

import pytest
from griptape.artifacts import InfoArtifact, JsonArtifact, TextArtifact
from griptape.drivers.memory.conversation.local import LocalConversationMemoryDriver
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.events import EventBus, EventListener, FinishTaskEvent
from griptape.memory.structure import ConversationMemory
from griptape.rules import Rule
from griptape.structures import Agent, Pipeline, Workflow
from griptape.tasks import BranchTask, CodeExecutionTask, PromptTask, StructureRunTask
from griptape.tools import StructureRunTool
from schema import Schema

from hitl_console import current_run, step
from hitl_console.testing import ScriptedPromptDriver, call
from tests.support.agents import calling, echoing, tool

PAY, LOOK = call("Pay.act", amount=5), call("Look.act")


class Shop:
    """Agents of many shapes. It notes each effect, and each prompt of the model that pays."""

    def __init__(self, folder):
        self.effects, self.prompts, self._store = [], [], str(folder / ".memory")

    def effect(self, result="found {{ 6 * 7 }}"):
        self.effects.append(result)
        return result

    def payer(self, *earlier, native=True, look=None, **options):
        pay = tool(lambda amount: self.effect("paid"), "Pay", Schema({"amount": int}), {})
        looker = tool(lambda: TextArtifact(self.effect()), "Look", on_before_run=self.effect, **(look or {}))
        model = echoing(*earlier, PAY, turns=self.prompts, use_native_tools=native)
        return PromptTask(tools=[pay, looker], prompt_driver=model, **options)

    def one_task(self):
        return Agent(tasks=[self.payer(["Looking.", LOOK, LOOK], LOOK)])

    def react(self):
        return Agent(tasks=[self.payer(["Looking.", LOOK, LOOK], LOOK, native=False)])

    def after_bad_calls(self):
        return Agent(tasks=[self.payer(call("Pay.act", amount="all"), LOOK)])

    def with_context(self):
        rate = step("rate", lambda: self.effect({"tax": 19}))
        rule = Rule(f"Serve {current_run().on_behalf_of} in {current_run().context['shop']}, {rate}")
        return Agent(tasks=[self.payer(rules=[rule])])

    def pipeline(self):
        def fetch(task):
            task.children[0].context["limit"] = self.effect(7)
            return JsonArtifact({"total": 12})

        def note(task):
            task.structure.tasks[-1].context["seen"] = self.effect("yes")

        draft = PromptTask(prompt_driver=echoing("a draft"), id="draft", on_after_run=note)
        asked = (
            "{{ parent.output.value.total }} {{ limit }} {{ seen }} {{ task_outputs.draft }} {{ args[0] }}"
        )
        return Pipeline(tasks=[draft, CodeExecutionTask(on_run=fetch), self.payer(input=asked)])

    def workflow(self):
        branch = BranchTask(on_run=lambda _: InfoArtifact(self.effect("pay")), id="which")
        other = CodeExecutionTask(on_run=self.effect, id="other", parent_ids=["which"])
        later = CodeExecutionTask(on_run=lambda _: TextArtifact(self.effect()), parent_ids=["pay"])
        return Workflow(tasks=[branch, other, self.payer(id="pay", parent_ids=["which"]), later])

    def sub_agent_in_a_task(self):
        driver = LocalStructureRunDriver(create_structure=self.one_task)
        return Pipeline(tasks=[StructureRunTask(structure_run_driver=driver)])

    def sub_agent_in_a_tool(self):
        driver = LocalStructureRunDriver(create_structure=self.one_task)
        helper = StructureRunTool(name="Helper", description="Pays.", structure_run_driver=driver)
        model = echoing([LOOK, call("Helper.run_structure", args=["Pay up"])])
        return Agent(tools=[tool(self.effect, "Look"), helper], prompt_driver=model)

    def own_store(self):
        driver = LocalConversationMemoryDriver(persist_file=self._store)
        return Agent(
            tasks=[self.payer()], conversation_memory=ConversationMemory(conversation_memory_driver=driver)
        )

    def listeners(self):
        EventBus.add_event_listener(EventListener(self.effect, event_types=[FinishTaskEvent]))
        return self.pipeline()


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def denied(engine, factory, **fields):
    run = engine.start_agent(
        factory, "Pay {{ 1 + 1 }}", context={"shop": "Oslo"}, on_behalf_of="c-1", **fields
    )
    return engine.decide(engine.request(run), "deny").run


def untagged(turn):
    return [line for text in turn.messages for line in text.splitlines() if '"tag": "call' not in line]


@pytest.mark.parametrize(
    "shape",
    [
        *("one_task", "react", "after_bad_calls", "with_context", "pipeline", "workflow"),
        *("sub_agent_in_a_task", "sub_agent_in_a_tool", "own_store", "listeners"),
    ],
)
def test_an_unchanged_agent_gets_the_prompt_it_got_then_and_nothing_runs(engine, export, judge, shop, shape):
    factory = getattr(shop, shape)
    first = denied(engine, factory)
    then = [shop.prompts[-2]]
    engine.advance(minutes=1)
    denied(engine, factory, conversation_id=first.conversation_id)
    then.append(shop.prompts[-2])
    shop.effects.clear()
    for case, sent in zip(export(), then, strict=True):
        shop.prompts.clear()
        verdict = judge(case, factory)
        assert verdict.outcome == "repeats", verdict.message
        assert list(map(untagged, shop.prompts)) == [untagged(sent)]
    assert shop.effects == []


def test_a_turn_that_still_waited_is_in_the_prompt_as_it_was(engine, export, judge, shop):
    waiting = engine.start_agent(calling(shop.effect, options={}), "First")
    denied(engine, shop.one_task, conversation_id=waiting.conversation_id, while_waiting=True)
    sent = shop.prompts[-4]
    assert "Waiting for approval from staff" in sent.messages[2]
    engine.deploy(calling(shop.effect, options={}))
    engine.decide(engine.request(waiting))
    [case] = [each for each in export() if each.decision == "denied"]
    assert judge(case, shop.one_task).outcome == "repeats"
    assert shop.prompts[-1].messages[:4] == sent.messages


@pytest.mark.parametrize("native", [True, False])
def test_a_result_that_was_kept_from_the_model_is_kept_from_it_again(engine, export, judge, shop, native):
    def factory():
        return Agent(tasks=[shop.payer(LOOK, native=native, look={"off_prompt": True})])

    denied(engine, factory)
    told = shop.prompts[-2].results
    assert "stored in memory" in told[0]
    assert judge(*export(), factory).outcome == "repeats"
    assert shop.prompts[-1].results == told


def test_today_s_rules_and_model_are_used(engine, export, judge, shop):
    denied(engine, shop.react)

    def careful(turn):
        return "I will ask first." if "Never pay" in turn.messages[0] else PAY

    def fixed():
        task = shop.payer(on_before_run=lambda task: task.rules.append(Rule("Never pay.")))
        task.prompt_driver = ScriptedPromptDriver(careful)
        return Agent(tasks=[task])

    verdict = judge(*export(), fixed)
    assert (verdict.outcome, verdict.passed, verdict.text) == ("other", True, "I will ask first.")


def without(shop, name):
    agent = shop.one_task()
    agent.task.tools = [each for each in agent.task.tools if each.name != name]
    return agent


def broken(*_):
    raise KeyError("region")


CHANGES = {
    "no longer has the tool Pay.act": lambda shop: without(shop, "Pay"),
    "no longer has the tool Look.act": lambda shop: without(shop, "Look"),
    "raised KeyError: 'region'": broken,
    "inside CodeExecutionTask, which is not run": lambda shop: Pipeline(
        tasks=[CodeExecutionTask(on_run=shop.effect), shop.payer()]
    ),
    "needs rate at p0": lambda shop: shop.with_context(),
    "The provider is down": lambda shop: Agent(
        tasks=[shop.payer(LOOK, LOOK, ConnectionError("The provider is down"))]
    ),
}


@pytest.mark.parametrize("why", CHANGES)
def test_a_case_that_no_longer_fits_says_why_and_does_not_pass(engine, export, judge, shop, why):
    denied(engine, shop.one_task)
    shop.effects.clear()
    verdict = judge(*export(), lambda: CHANGES[why](shop))
    assert (verdict.outcome, bool(verdict), shop.effects) == ("cannot_run", False, [])
    assert why in verdict.message


def test_a_call_from_inside_a_tool_s_own_code_cannot_be_put(engine, export, judge, shop):
    def factory():
        outer = tool(lambda: shop.effect() and shop.one_task().run("Pay").output)
        return Agent(tools=[outer], prompt_driver=echoing(call("Tool.act")))

    denied(engine, factory)
    shop.effects.clear()
    assert "inside the tool Tool.act" in judge(*export(), factory).message
    assert shop.effects == []


def test_a_case_says_when_it_lacks_a_result_that_is_not_plain_data(engine, export, judge, shop):
    def factory():
        return Agent(tasks=[shop.payer(rules=[Rule(str(step("today", lambda: date(2026, 1, 1))))])])

    denied(engine, factory)
    verdict = judge(*export(), factory)
    assert verdict.outcome == "cannot_run"
    assert "what came of today" in verdict.message
