"""The code of docs/guides/models.md, with the real SDKs."""

import re
from base64 import b64encode, urlsafe_b64decode
from contextlib import closing
from datetime import timedelta

import pytest
from griptape.drivers.prompt.anthropic import AnthropicPromptDriver
from griptape.drivers.prompt.google import GooglePromptDriver
from griptape.structures import Agent

from hitl_console.core import runs
from tests.support.engine import decide
from tests.support.provider_mock import (
    anthropic_error,
    anthropic_reply,
    gemini_error,
    gemini_reply,
    openai_reply,
)
from tests.support.stack import ROOT
from tests.support.waiting import wait_for_status, wait_until

pytestmark = pytest.mark.databases("sqlite")

ASK = "AskUserTool_ask_user"


def thinking(signature):
    return {"type": "thinking", "thinking": "A private thought.", "signature": signature}


def tool_use(question):
    return {"type": "tool_use", "id": f"toolu_{question}", "name": ASK, "input": {"question": question}}


def function_call(question, signature=None):
    signed = {"thoughtSignature": b64encode(signature).decode()} if signature else {}
    return {"functionCall": {"name": ASK, "args": {"question": question}}, **signed}


def signatures(body):
    turns = [turn["parts"] for turn in body["contents"] if turn["role"] == "model"]
    return [[urlsafe_b64decode(part.get("thoughtSignature", "")) for part in parts] for parts in turns]


@pytest.fixture
def folder(tmp_path):
    """The page's samples, as a folder of agents."""
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/models.md").read_text(), re.DOTALL):
        file = tmp_path / re.match(r"# (\S+\.py)\n", block)[1]
        file.parent.mkdir(exist_ok=True)
        file.write_text(block)
    return tmp_path / "agents"


@pytest.fixture
def converse(provider, bare_stack, cast, folder):
    """Runs an agent to its end. Before each round of answers, the run parks and its worker is replaced."""
    bare_stack.env |= {"HITL_AGENTS": str(folder), "HITL_HOLD_SECONDS": "0"}

    def converse(agent, *rounds):
        bare_stack.start_worker()
        run = runs.start_run(actor=cast.actor("rita"), agent=agent, input="Hi")
        pending = run.requests.filter(status="pending")
        for questions in rounds:
            wait_until(lambda questions=questions: pending.count() == questions)
            wait_for_status(run, "waiting")
            bare_stack.kill(bare_stack.worker)
            for request in pending.all():
                decide(cast.actor("rita"), request, "answer", answer="Yes.")
            bare_stack.start_worker()
        return wait_for_status(run, "succeeded")

    return converse


@pytest.mark.long
def test_the_openai_sample_answers(provider, converse):
    provider.answers = [openai_reply("Hello.")]
    assert converse("gpt").output == "Hello."


@pytest.mark.long
def test_claude_gets_its_thinking_back_unchanged_from_other_workers(provider, converse):
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    first = [thinking("one"), {"type": "text", "text": "Asking."}, tool_use("a"), hidden, tool_use("b")]
    second = [thinking("two"), tool_use("c")]
    provider.answers = [
        *(anthropic_reply(reason="tool_use", blocks=blocks, stream=True) for blocks in (first, second)),
        anthropic_reply("Done.", blocks=[thinking("three")], stream=True),
    ]
    run = converse("claude", 2, 1)
    assert (run.output, len(provider.seen)) == ("Done.", 3)
    last = provider.seen[-1]
    assert [turn["content"] for turn in last["messages"] if turn["role"] == "assistant"] == [first, second]
    assert "temperature" not in last
    assert "private" not in str([step.shown for step in run.steps.all()])


@pytest.mark.long
def test_claude_leaves_a_long_wait_to_the_console(provider, bare_stack, cast, folder):
    provider.answers = [anthropic_error(429, "rate_limit_error", retry_after="1800")]
    bare_stack.start_worker(HITL_AGENTS=str(folder))
    run = runs.start_run(actor=cast.actor("rita"), agent="claude", input="Hi")
    wait_until(lambda: run.refresh_from_db() or run.outages)
    assert (run.status, len(provider.seen)) == ("queued", 1)
    assert run.due_at >= run.created_at + timedelta(minutes=30)


@pytest.mark.long
def test_gemini_gets_each_signature_back_on_its_own_call_from_other_workers(provider, converse):
    provider.answers = [
        gemini_reply(parts=[function_call("a", b"\xff\x00one"), function_call("b")], stream=True),
        gemini_reply(parts=[function_call("a", b"two")], stream=True),
        gemini_reply("Done.", stream=True),
    ]
    assert converse("gemini", 2, 1).output == "Done."
    first = [b"\xff\x00one", b""]
    assert list(map(signatures, provider.seen)) == [[], [first], [first, [b"two"]]]


@pytest.mark.parametrize(
    ("cls", "model", "answer", "cause"),
    [
        (AnthropicPromptDriver, "claude-haiku-4-5", anthropic_reply("Hi"), "temperature"),
        (AnthropicPromptDriver, "claude-sonnet-5", anthropic_reply(blocks=[thinking("one")]), "thinking"),
        (
            GooglePromptDriver,
            "gemini-3-flash",
            gemini_error(400, "INVALID_ARGUMENT", "Function call is missing a thought_signature."),
            "thought_signature",
        ),
    ],
)
def test_griptapes_own_drivers_fail_with_a_pointer_to_ours(engine, provider, cls, model, answer, cause):
    provider.answers = [answer]
    driver = cls(model=model)
    with closing(driver.client):
        error = engine.start_agent(lambda: Agent(prompt_driver=driver)).error
    assert cause in error
    assert "docs/guides/models.md" in error
