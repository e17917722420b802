"""ClaudeDriver and GeminiDriver, with the real SDKs."""

import json
import subprocess
import sys
from base64 import b64encode
from contextlib import ExitStack, closing
from typing import Literal

import pytest
from griptape.artifacts import (
    ActionArtifact,
    ErrorArtifact,
    ImageArtifact,
    JsonArtifact,
    ListArtifact,
    TextArtifact,
)
from griptape.common import PromptStack, ToolAction
from griptape.events import ActionChunkEvent, EventListener, TextChunkEvent
from griptape.structures import Agent
from pydantic import BaseModel
from schema import Schema

from hitl_console.drivers import ClaudeDriver, GeminiDriver
from hitl_console.drivers.messages import calls_in
from tests.support.agents import tool
from tests.support.pasted_drivers import PastedClaude, PastedGemini
from tests.support.provider_mock import Answer, anthropic_error, events, gemini_error

pytestmark = pytest.mark.databases("sqlite")

streaming = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
both = pytest.mark.parametrize("name", ["claude", "gemini"])
SHIPPED = {"claude": ClaudeDriver, "gemini": GeminiDriver}
MODELS = {"claude": "claude-sonnet-5-5", "gemini": "gemini-3-flash-preview"}
PLACEHOLDER = "skip_thought_signature_validator"


def text(words):
    return {"type": "text", "text": words}


def thinking(signature):
    return {"type": "thinking", "thinking": "A private thought.", "signature": signature}


def use(n, **more):
    return {"type": "tool_use", "id": f"toolu_{n}", "name": "Tool_act", "input": {"n": n}, **more}


def function_call(n, signature=None, **more):
    return {"functionCall": {"name": "Tool_act", "args": {"n": n}, **more}, **signed(signature)}


def signed(signature):
    return {"thoughtSignature": b64encode(signature).decode()} if signature else {}


def pieces(whole):
    return [whole[start : start + 3] for start in range(0, len(whole), 3)]


def claude_events(blocks, reason, usage):
    yield {"type": "message_start", "message": {"content": [], "usage": usage | {"output_tokens": 1}}}
    for index, block in enumerate(blocks):
        start, deltas = dict(block), []
        for field in ("text", "thinking", "signature"):
            if field in block:
                start[field] = ""
                parts = [block[field]] if field == "signature" else pieces(block[field])
                deltas += [{"type": f"{field}_delta", field: part} for part in parts]
        if "input" in block:
            start["input"] = {}
            written = start.pop("written", json.dumps(block["input"]) if block["input"] else "")
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in ["", *pieces(written)]]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "ping"}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    totals = {"output_tokens": usage["output_tokens"], "cache_read_input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": totals}
    yield {"type": "message_stop"}


def claude(*blocks, stream, reason="end_turn", **usage):
    usage = {"input_tokens": 11, "output_tokens": 7} | usage
    if stream:
        return events(*claude_events(blocks, reason, usage))
    return Answer({"type": "message", "content": blocks, "stop_reason": reason, "usage": usage})


def gemini_chunks(parts, reason, usage):
    for part in parts:
        split = [part]
        if "text" in part and not part.get("thought"):
            # A text's signature comes last, in a part of its own.
            split = [*({"text": piece} for piece in pieces(part["text"])), part | {"text": ""}]
        for each in split:
            content = {"role": "model", "parts": [each]}
            yield {"candidates": [{"content": content}], "usageMetadata": {"promptTokenCount": 1}}
    yield {"candidates": [{"finishReason": reason}], "usageMetadata": usage}


def gemini(*parts, stream, reason="STOP", **usage):
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 7} | usage
    if stream:
        return events(*gemini_chunks(parts, reason, usage))
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    return Answer({"candidates": [candidate], "usageMetadata": usage})


def saying(name, words, **options):
    return claude(text(words), **options) if name == "claude" else gemini({"text": words}, **options)


def calling(name, stream):
    """Thinking, a remark and two calls."""
    if name == "claude":
        blocks = thinking("one"), text("Acting."), use(1), {"type": "redacted_thinking", "data": "x"}, use(2)
        return claude(*blocks, reason="tool_use", stream=stream)
    thought = {"text": "A private thought.", "thought": True}
    return gemini(thought, {"text": "Acting."}, function_call(1, b"one"), function_call(2), stream=stream)


@pytest.fixture
def driver(provider):
    with ExitStack() as clients:

        def driver(name, *answers, cls=None, **options):
            provider.answers = list(answers)
            made = (cls or SHIPPED[name])(**{"model": MODELS[name], "max_attempts": 1} | options)
            clients.enter_context(closing(made.client))
            return made

        yield driver


def acting(made, done, gate=None):
    act = tool(lambda n: done.append(n) or f"did {n}", schema=Schema({"n": int}), options=gate)
    return lambda: Agent(prompt_driver=made, tools=[act])


def history(*turns):
    """A prompt whose calls have only a tag, a name, arguments and a result."""
    prompt = PromptStack()
    prompt.add_user_message("Go.")
    for turn in turns:
        calls = [ToolAction(tag=tag, name="Tool", path="act", input={"n": 1}) for tag, _ in turn]
        results = [ToolAction(tag=tag, name="Tool", path="act", output=result) for tag, result in turn]
        prompt.add_assistant_message(ListArtifact([ActionArtifact(call) for call in calls]))
        prompt.add_user_message(ListArtifact([ActionArtifact(result) for result in results]))
    return prompt


def sent(provider, role):
    body = provider.seen[-1]
    turns = body.get("messages") or body["contents"]
    return [turn.get("content") or turn["parts"] for turn in turns if turn["role"] == role]


@streaming
def test_claudes_reply(driver, stream):
    blocks = [thinking("one"), text("Café ☕"), use(1), use(2, input={}), use(3, input={"n": None})]
    cached = {
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
    }
    reply = driver("claude", claude(*blocks, stream=stream, **cached), stream=stream).run(history())
    assert [content.artifact.value for content in reply.content] == [
        "Café ☕",
        *(ToolAction(tag=each["id"], name="Tool", path="act", input=each["input"]) for each in blocks[2:]),
    ]
    assert [call.meta for call in calls_in(reply)] == [{"blocks": blocks}, {}, {}]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (141, 7)
    usage = reply.usage
    assert (usage.cache_read_tokens, usage.cache_write_tokens, usage.cache_write_1h_tokens) == (100, 30, 20)


@streaming
def test_geminis_reply(driver, stream):
    parts = [
        {"text": "A private thought.", "thought": True},
        {"text": "Café "},
        {"text": "☕", **signed(b"words")},
        function_call(1, b"\xff\x00", id="a"),
        function_call(2),
    ]
    answer = gemini(*parts, stream=stream, cachedContentTokenCount=8, thoughtsTokenCount=50)
    reply = driver("gemini", answer, stream=stream).run(history())
    assert [content.artifact.value for content in reply.content] == [
        "Café ☕",
        ToolAction(tag="a", name="Tool", path="act", input={"n": 1}),
        ToolAction(tag="Tool_act", name="Tool", path="act", input={"n": 2}),
    ]
    assert [call.meta for call in calls_in(reply)] == [
        {"id": "a", "signature": b"\xff\x00", "text_signature": b"words"},
        {"id": None, "signature": None},
    ]
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_read_tokens) == (11, 57, 8)


@streaming
def test_cached_tokens_have_their_own_prices(engine, driver, stream):
    def cost(name, model, **usage):
        made = driver(name, saying(name, "Hi", stream=stream, **usage), model=model, stream=stream)
        cost = engine.start_agent(lambda: Agent(prompt_driver=made)).usage.get().cost
        return cost and float(cost * 10**6)

    cached = {
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 300,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
    }
    # The factors are the list prices of a million tokens.
    assert cost("claude", "claude-haiku-4-5", **cached) == 11 + 1000 * 0.1 + 100 * 1.25 + 200 * 2 + 7 * 5
    tokens = {"promptTokenCount": 1000, "cachedContentTokenCount": 800, "thoughtsTokenCount": 93}
    assert cost("gemini", "gemini-2.5-flash", **tokens) == 200 * 0.3 + 800 * 0.03 + 100 * 2.5
    assert cost("gemini", "gemini-2.5-flash", cachedContentTokenCount=800) is None


@both
def test_listeners_hear_the_words_and_the_calls_but_no_thinking(driver, name):
    heard = []
    with EventListener(heard.append, event_types=[TextChunkEvent, ActionChunkEvent]):
        driver(name, calling(name, True), stream=True).run(history())
    assert list(map(str, heard[:3])) == ["Act", "ing", "."]
    assert [event.partial_input for event in heard[3:]] == ['{"n": 1}', '{"n": 2}']


def finish(engine, run):
    while pending := engine.pending(run):
        engine.decide(pending[0])
    run.refresh_from_db()
    return run


@both
@pytest.mark.parametrize("began", ["whole", "streamed", "pasted"])
@streaming
def test_a_parked_run_goes_on_with_its_thinking(engine, provider, driver, name, began, stream):
    done, cls = [], {"claude": PastedClaude, "gemini": PastedGemini}[name] if began == "pasted" else None
    first = driver(name, calling(name, began == "streamed"), cls=cls, stream=began == "streamed")
    if cls is PastedClaude:
        first.tokenizer.client.close()
    run = engine.start_agent(acting(first, done, gate={}))
    assert (run.status, done) == ("waiting", [])
    engine.deploy(acting(driver(name, saying(name, "Done.", stream=stream), stream=stream), done, gate={}))
    assert (finish(engine, run).output, sorted(done), len(provider.seen)) == ("Done.", [1, 2], 2)
    if name == "claude":
        assert sent(provider, "assistant") == [list(calling(name, False).body["content"])]
        results = [(block["tool_use_id"], block["content"]) for block in sent(provider, "user")[-1]]
        assert results == [("toolu_1", [text("did 1")]), ("toolu_2", [text("did 2")])]
    else:
        assert sent(provider, "model")[0][1:] == [function_call(1, b"one"), function_call(2)]
        results = [part["functionResponse"] for part in sent(provider, "user")[-1]]
        assert results == [{"name": "Tool_act", "response": {"output": f"did {n}"}} for n in (1, 2)]
    if not cls:
        assert "private" not in str([step.shown.get("text") for step in run.steps.all()])


@both
def test_a_pasted_driver_still_finishes_its_run(engine, provider, driver, name):
    cls = {"claude": PastedClaude, "gemini": PastedGemini}[name]
    made = driver(name, calling(name, False), saying(name, "Done.", stream=False), cls=cls)
    if cls is PastedClaude:
        made.tokenizer.client.close()
    assert finish(engine, engine.start_agent(acting(made, [], gate={}))).output == "Done."
    assert ("one" if name == "claude" else signed(b"one")["thoughtSignature"]) in str(provider.seen[-1])


def test_gemini_gets_its_ids_and_the_signature_of_its_words_back(engine, provider, driver):
    parts = [
        {"text": "Acting.", **signed(b"words")},
        function_call(1, b"one", id="a"),
        function_call(2, id="b"),
    ]
    made = driver("gemini", gemini(*parts, stream=True), saying("gemini", "Done.", stream=True), stream=True)
    finish(engine, engine.start_agent(acting(made, [], gate={})))
    assert sent(provider, "model") == [parts]
    assert [part["functionResponse"]["id"] for part in sent(provider, "user")[-1]] == ["a", "b"]


OK = TextArtifact("ok")
UNSIGNED = [("Tool.act", OK), ("same", OK), ("same", ErrorArtifact("No."))], [("same", OK)]


def test_claude_gets_a_valid_id_of_its_own_for_each_foreign_call(provider, driver):
    driver("claude", saying("claude", "Hi", stream=False)).run(history(*UNSIGNED))
    ids = [[block["id"] for block in turn] for turn in sent(provider, "assistant")]
    assert ids == [["hitl_call_0", "same", "hitl_call_2"], ["hitl_call_3"]]
    assert [[block["tool_use_id"] for block in turn] for turn in sent(provider, "user")[1:]] == ids
    assert [block["is_error"] for block in sent(provider, "user")[1]] == [False, False, True]


def test_gemini_gets_the_placeholder_on_the_first_unsigned_call_of_each_turn(provider, driver):
    driver("gemini", saying("gemini", "Hi", stream=False)).run(history(*UNSIGNED))
    first = function_call(1) | {"thoughtSignature": PLACEHOLDER}
    assert sent(provider, "model") == [[first, function_call(1), function_call(1)], [first]]
    assert sent(provider, "user")[1][2]["functionResponse"]["response"] == {"error": "No."}


def test_a_thinking_budget_is_left_out_of_a_tool_loop_that_began_without_thinking(provider, driver):
    budget = {"type": "enabled", "budget_tokens": 1024}
    made = driver("claude", saying("claude", "Hi", stream=False), extra_params={"thinking": budget})
    unsigned, thought, ended = history(*UNSIGNED), history(*UNSIGNED), history(*UNSIGNED)
    calls_in(thought.messages[1])[0].meta["blocks"] = [thinking("one"), use(1)]
    ended.add_assistant_message("Done.")
    ended.add_user_message("More.")
    for prompt in (history(), unsigned, thought, ended):
        made.run(prompt)
    assert [body["thinking"] for body in provider.seen] == [budget, {"type": "disabled"}, budget, budget]


@streaming
def test_thinking_that_a_deploy_made_stale_is_dropped(engine, provider, driver, stream):
    why = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different"
    refusal = anthropic_error(400, "invalid_request_error", why)
    answers = calling("claude", stream), refusal, saying("claude", "Done.", stream=stream)
    assert engine.start_agent(acting(driver("claude", *answers, stream=stream), [])).output == "Done."
    assert sent(provider, "assistant") == [[text("Acting."), use(1), use(2)]]


def test_any_result_reaches_either_model(provider, driver):
    image = ImageArtifact(b"png", format="png", width=1, height=1)
    nested = ListArtifact([ListArtifact([TextArtifact("deep"), image])])
    prompt = history([("a", TextArtifact("")), ("b", JsonArtifact({"n": 1})), ("c", nested)])
    prompt.add_assistant_message("")
    driver("claude", saying("claude", "Hi", stream=False)).run(prompt)
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}
    results = [block["content"] for block in provider.seen[-1]["messages"][-1]["content"]]
    assert results == [[text("(empty)")], [text('{"n": 1}')], [text("deep"), picture]]
    driver("gemini", saying("gemini", "Hi", stream=False)).run(prompt)
    *results, picture = provider.seen[-1]["contents"][-1]["parts"]
    assert [part["functionResponse"]["response"]["output"][:4] for part in results] == ["", '{"n"', "deep"]
    assert picture["inlineData"]["data"] == "cG5n"


class Line(BaseModel):
    kind: Literal["sale"]


class Order(BaseModel):
    values: list[Line]


@both
def test_a_nested_schema_is_sent_whole(provider, driver, name):
    made = driver(name, saying(name, "Hi", stream=False))
    Agent(prompt_driver=made, tools=[tool(str, schema=Order)]).run("Go.")
    declared = json.dumps(provider.seen[-1]["tools"])
    assert ('"sale"' in declared, '"values"' in declared, "$schema" in declared) == (True, True, False)


@both
@streaming
def test_an_output_schema(engine, driver, name, stream):
    made = driver(name, saying(name, '{"kind": "sale"}', stream=stream), stream=stream)
    run = engine.start_agent(lambda: Agent(prompt_driver=made, output_schema=Line))
    assert json.loads(run.output) == {"kind": "sale"}


def test_a_temperature_is_sent_only_if_given(provider, driver):
    for options in ({}, {"temperature": 0}):
        driver("claude", saying("claude", "Hi", stream=False), model="claude-haiku-4-5", **options).run(OK)
        driver("gemini", saying("gemini", "Hi", stream=False), **options).run(OK)
    sent = [body.get("generationConfig", body).get("temperature") for body in provider.seen]
    assert sent == [None, None, 0, 0]


@streaming
@pytest.mark.parametrize(
    ("name", "reason", "status", "said"),
    [
        ("claude", "max_tokens", "succeeded", ""),
        ("gemini", "MAX_TOKENS", "succeeded", ""),
        ("claude", "refusal", "failed", "blocked its reply (refusal)"),
        ("gemini", "SAFETY", "failed", "blocked its reply (safety)"),
        ("gemini", "MODEL_ARMOR", "failed", "blocked its reply (model_armor)"),
        ("claude", "pause_turn", "queued", ""),
        ("gemini", "MALFORMED_FUNCTION_CALL", "queued", ""),
    ],
)
@pytest.mark.filterwarnings("ignore:MODEL_ARMOR is not a valid")
def test_a_reply_that_stops_early(engine, driver, name, reason, status, said, stream):
    made = driver(name, saying(name, "I will", reason=reason, stream=stream), stream=stream)
    run = engine.start_agent(acting(made, []))
    assert (run.status, run.output_cut_short) == (status, status == "succeeded")
    assert said in (run.error or "")


@streaming
def test_a_prompt_that_gemini_blocks(engine, driver, stream):
    answer = (events if stream else Answer)({"promptFeedback": {"blockReason": "OTHER"}})
    assert (
        "blocked the prompt" in engine.start_agent(acting(driver("gemini", answer, stream=stream), [])).error
    )


@both
@streaming
def test_no_call_of_a_turn_that_ran_out_of_tokens_runs(engine, driver, name, stream):
    cut = claude(use(1), use(2, written='{"n": 2'), reason="max_tokens", stream=stream)
    if name == "gemini":
        cut = gemini(function_call(1), reason="MAX_TOKENS", stream=stream)
    done = []
    run = engine.start_agent(acting(driver(name, cut, stream=stream), done))
    assert ("ran out of tokens in a tool call" in run.error, done) == (True, [])


@both
@pytest.mark.parametrize("how", ["error", "silence", "lost connection"])
def test_a_stream_that_breaks_off_is_an_outage_and_runs_nothing(engine, driver, name, how):
    whole = calling(name, True)
    last = b"event: message_delta" if name == "claude" else b"data: "
    body, headers = whole.body.rpartition(last)[0], whole.headers
    if how == "error":
        overloaded = events(gemini_error(503, "UNAVAILABLE").body)
        body += (anthropic_error(200, "overloaded_error") if name == "claude" else overloaded).body
    elif how == "lost connection":
        headers = headers | {"Content-Length": len(whole.body)}
    done = []
    made = driver(name, Answer(body, headers=headers), whole, saying(name, "Done.", stream=True), stream=True)
    run = engine.start_agent(acting(made, done))
    assert (run.status, run.outages, done) == ("queued", 1, [])
    engine.advance(minutes=1)
    run.refresh_from_db()
    assert (run.output, sorted(done)) == ("Done.", [1, 2])


def test_arguments_that_are_not_whole_never_run(engine, driver):
    made = driver("claude", claude(use(1, written='{"n": 1'), reason="tool_use", stream=True), stream=True)
    done = []
    assert (engine.start_agent(acting(made, done)).outages, done) == (1, [])


@both
def test_a_subclass_can_change_the_streamed_words(driver, name):
    class Shouting(SHIPPED[name]):
        def try_stream(self, prompt_stack):
            for delta in super().try_stream(prompt_stack):
                if hasattr(delta.content, "text"):
                    delta.content.text = delta.content.text.upper()
                yield delta

    assert driver(name, calling(name, True), cls=Shouting, stream=True).run(OK).to_text() == "ACTING."


@both
def test_a_driver_serialises_without_its_key(driver, name):
    written = driver(name, api_key="not-to-be-seen").to_dict()
    assert (written["model"], "not-to-be-seen" in str(written)) == (MODELS[name], False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("have", "lack", "sdk", "extra"),
    [
        ("ClaudeDriver", "GeminiDriver", "google", "gemini"),
        ("GeminiDriver", "ClaudeDriver", "anthropic", "claude"),
    ],
)
def test_one_driver_needs_neither_django_nor_the_others_sdk(have, lack, sdk, extra):
    script = (
        f"import sys; sys.modules['{sdk}'] = sys.modules['django'] = None\n"
        f"from hitl_console.drivers import {have}; print({have}(model='gemini-or-claude').model)\n"
        f"from hitl_console.drivers import {lack}"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "gemini-or-claude\n"
    assert ran.stderr.endswith(f"{lack} needs the extra `{extra}`: install hitl-console[{extra}].\n")
