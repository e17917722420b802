"""The prompts, tokens and cost of model turns."""

import random
from decimal import Decimal

import pytest
from attrs import define, field
from griptape.artifacts import ImageArtifact, TextArtifact
from griptape.common import Message
from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.prompt.amazon_bedrock import AmazonBedrockPromptDriver
from griptape.drivers.prompt.ollama import OllamaPromptDriver
from griptape.memory.structure import ConversationMemory
from griptape.rules import Rule
from griptape.structures import Agent
from griptape.tasks import PromptTask
from griptape.tokenizers import SimpleTokenizer
from schema import Schema

from hitl_console.base import clock
from hitl_console.base.values import dump_json
from hitl_console.core.history import erasure, pruning
from hitl_console.core.models import Detail
from hitl_console.core.runs import prompts
from hitl_console.griptape.models import costs
from hitl_console.testing import ScriptedPromptDriver, call
from tests.support.agents import calling, echoing, tool
from tests.web.visiting import visitor, words

KEY = "sk-ant-api03-" + "x7Qp" * 12
PAYMENT = Schema({"card": str, "cvc": str})


def prompt_page(cast, run, turn, by="audrey"):
    return visitor(cast, by).get(f"/runs/{run.pk}/prompt/", {"step": f"s0/t0/m{turn}"})


def texts(cast, run, turn):
    blocks = prompts.read(cast.actor("audrey"), run, f"s0/t0/m{turn}")
    return [block.text for block in blocks if block.kind in ("text", "result")]


def stored_bytes():
    return sum(len(dump_json(each)) for each in Detail.objects.values_list("content", flat=True))


@define
class Metered(BasePromptDriver):
    tokenizer: SimpleTokenizer = field(
        default=SimpleTokenizer(characters_per_token=4, max_input_tokens=10**6, max_output_tokens=10**3)
    )

    def try_run(self, prompt_stack):
        return Message("Hi.", role="assistant", usage=Message.Usage(input_tokens=1000, output_tokens=100))

    def try_stream(self, prompt_stack):
        raise NotImplementedError


def test_a_turn_shows_its_model_tokens_and_cost(engine, cast):
    run = engine.start_agent(lambda: Agent(prompt_driver=Metered(model="gpt-4o-2024-08-06")))
    # The list price is $2.50 for a million tokens in, and $10 for a million out.
    assert run.usage.get().cost == Decimal("0.0035")
    page = words(visitor(cast, "rita").get(f"/runs/{run.pk}/"))
    assert "gpt-4o-2024-08-06 · 1,000 in · 100 out · $0.0035" in page
    assert "1,000 tokens in · 100 out · $0.0035" in page


def test_the_price_depends_on_who_serves_the_model():
    reply = Metered(model="").try_run(None)
    local = OllamaPromptDriver(model="deepseek-r1")
    resold = AmazonBedrockPromptDriver(model="us.anthropic.claude-sonnet-4-5-20250929-v1:0", session=None)
    assert costs.usage_of(Metered(model=local.model), reply).cost > 0
    assert costs.usage_of(local, reply).cost is None
    assert costs.usage_of(resold, reply).cost > 0


def test_a_model_with_no_known_price_is_not_shown_as_free(engine, cast):
    run = engine.start_agent(lambda: Agent(prompt_driver=Metered(model="our-own-<b>model</b>")))
    page = words(visitor(cast, "rita").get(f"/runs/{run.pk}/"))
    assert "our-own-<b>model</b>" in page
    assert "$" not in page


def test_each_prompt_is_what_the_model_was_sent_across_parks_and_follow_ups(engine, cast):
    sent = []

    def factory():
        calls = [call("Tool.act")] * 3
        rules = [Rule("Be brief.\n\n+Be kind.")]
        gated = tool(lambda: f"result\n{len(sent)}", options={})
        return Agent(tools=[gated], rules=rules, prompt_driver=echoing(*calls, turns=sent))

    conversation = {}
    for asked in ("One", "", "Two\r\n\u2028lines"):
        first = len(sent)
        run = engine.start_agent(factory, asked, **conversation)
        while run.is_active:
            run = engine.decide(engine.request(run)).run
        conversation = {"conversation_id": run.conversation_id}
        assert len(sent) - first == 4
        for number, turn in enumerate(sent[first:]):
            assert texts(cast, run, number) == [each for each in turn.messages if each != "Tool.act({})"]


def test_only_auditors_and_admins_see_a_prompt(engine, cast):
    run = engine.start_agent(calling(lambda: "<b>done</b>"), "Do <i>it</i>")
    for name in ("ada", "audrey"):
        assert "data-prompt" in visitor(cast, name).get(f"/runs/{run.pk}/").text
        page = words(prompt_page(cast, run, 1, name))
        assert "1 tool Tool.act Acts." in page
        assert "User Do <i>it</i> Call of Tool.act {} Result of Tool.act <b>done</b>" in page
    assert "data-prompt" not in visitor(cast, "rita").get(f"/runs/{run.pk}/").text
    assert prompt_page(cast, run, 1, "rita").status_code == 403
    assert prompt_page(cast, run, 2).status_code == 404


@pytest.mark.parametrize("is_native", [True, False])
def test_a_prompt_is_masked_even_of_what_turns_out_secret_later(engine, cast, is_native):
    def factory():
        pay = tool(lambda card, cvc: f"paid with {card}", schema=PAYMENT, options={"redact": ["card", "cvc"]})
        model = echoing(call("Tool.act", card="4111222233334444", cvc="987"), use_native_tools=is_native)
        return Agent(tools=[pay], rules=[Rule(f"The key is {KEY}")], prompt_driver=model)

    run = engine.decide(engine.request(engine.start_agent(factory, "Pay with 4111222233334444"))).run
    for turn in (0, 1):
        page = prompt_page(cast, run, turn).text
        assert "Pay with" in page
        assert not [secret for secret in ("4111222233334444", "987", KEY) if secret in page]
    assert "paid with" in page


def test_the_prompt_at_which_a_model_failed_the_run_shows_until_a_retry(engine, cast):
    refusal = RuntimeError("Too long")
    refusal.status_code = 400

    def agent(last):
        return lambda: Agent(tools=[tool(lambda: "rows")], prompt_driver=echoing(call("Tool.act"), last))

    run = engine.start_agent(agent(refusal))
    assert "Where it failed Prompt" in words(visitor(cast, "audrey").get(f"/runs/{run.pk}/"))
    assert texts(cast, run, 1)[-2:] == ["Do it.", "rows"]
    assert "Where it failed" not in words(visitor(cast, "rita").get(f"/runs/{run.pk}/"))
    engine.deploy(agent("Done"))
    assert "Where it failed" not in words(visitor(cast, "audrey").get(f"/runs/{engine.retry(run).pk}/"))
    assert texts(cast, run, 1)[-2:] == ["Do it.", "rows"]


def test_an_image_in_a_prompt_is_named_and_not_copied(engine, cast):
    picture = ImageArtifact(b"x" * 50_000, format="png", width=1, height=1)
    run = engine.start_agent(lambda: Agent(input=[TextArtifact("See"), picture], prompt_driver=echoing("Ok")))
    assert "[image/png, 50,000 bytes]" in words(prompt_page(cast, run, 0))
    assert stored_bytes() < 1000


def test_erasing_a_turn_takes_it_out_of_later_prompts_and_keeps_the_figures(engine, cast):
    def say(text, **conversation):
        return engine.start_agent(lambda: Agent(prompt_driver=echoing("Noted")), text, **conversation)

    first = say("Hello")
    second, third = (say(text, conversation_id=first.conversation_id) for text in ("I am Zelda", "Go on"))
    assert "I am Zelda" in texts(cast, third, 0)
    erasure.erase_run(actor=cast.actor("ada"), run_id=second.pk)
    assert [prompt_page(cast, run, 0).status_code for run in (first, second, third)] == [200, 404, 404]
    assert "Its prompt is not kept" in words(visitor(cast, "ada").get(f"/runs/{third.pk}/"))
    assert second.usage.get().input_tokens > 0
    fourth = say("More", conversation_id=first.conversation_id)
    assert texts(cast, fourth, 0) == ["Hello", "Noted", "Go on", "Noted", "More"]

    pruning.prune_journals(actor=cast.actor("ada"), before=fourth.created_at)
    assert prompt_page(cast, first, 0).status_code == 404
    assert texts(cast, fourth, 0) == ["Hello", "Noted", "Go on", "Noted", "More"]
    pruning.prune_journals(actor=cast.actor("ada"), before=clock.now())
    assert not Detail.objects.exists()


def test_a_run_s_prompts_grow_with_its_turns_though_its_system_prompt_grows_too(engine):
    def bytes_for(turns):
        def system(task):
            return "\n".join(f"Note {number}: {'n' * 200}" for number in range(len(task.subtasks) + 1))

        model = ScriptedPromptDriver([*[call("Tool.act")] * turns, "Done"])
        task = PromptTask(tools=[tool(lambda: "r" * 200)], prompt_driver=model, max_subtasks=99)
        task.generate_system_template = system
        before = stored_bytes()
        assert engine.start_agent(lambda: Agent(tasks=[task])).status == "succeeded"
        return stored_bytes() - before

    assert bytes_for(40) < 2.2 * bytes_for(20)


@pytest.mark.parametrize("window", [None, 5])
def test_a_conversation_s_prompts_grow_with_its_turns(engine, window):
    def factory():
        memory = ConversationMemory(max_runs=window)
        return Agent(rules=[Rule("Be brief.")], prompt_driver=echoing("Ok"), conversation_memory=memory)

    conversation, sizes = {}, [0]
    for _ in range(20):
        run = engine.start_agent(factory, "Yes " * 50, **conversation)
        conversation = {"conversation_id": run.conversation_id}
        sizes.append(stored_bytes())
    assert sizes[20] - sizes[19] <= sizes[3] - sizes[2] + 10


def test_any_prompt_is_rebuilt_exactly_from_its_differences():
    chance, pieces = random.Random(26), ["", "a", "+", "\n", '["user"]', "\x00", "é"]
    for _ in range(200):
        base, stored = prompts.Base("", []), {}
        for key in ("m0", "m1", "m2"):
            blocks = [
                prompts.Block(
                    "user", chance.choice(["text", "result"]), "", "".join(chance.choices(pieces, k=4))
                )
                for _ in range(chance.randrange(1, 6))
            ]
            detail, base = prompts.difference(key, blocks, base)
            stored[key] = detail.content
            assert list(prompts._blocks_of(prompts._rebuild(stored, key, prompts.Base("", [])))) == blocks
