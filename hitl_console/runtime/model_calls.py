"""One model turn: replayed from the journal, or asked and stored. A failure is never stored."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from griptape.artifacts import BaseArtifact
from griptape.common import ActionCallMessageContent, Message, PromptStack
from griptape.drivers.prompt import BasePromptDriver
from griptape.exceptions import DummyError
from griptape.tasks import ActionsSubtask

from hitl_console.core import journal, masking
from hitl_console.runtime import steps, structures
from hitl_console.runtime.describing import tools_of
from hitl_console.runtime.gates import gate_of
from hitl_console.runtime.scopes import Scope
from hitl_console.runtime.signals import ModelOutage, RunFailure, Signal

_PASSING_STATUSES = (408, 409, 425, 429)
_KEY_HINT = (
    "Check the model's key (OPENAI_API_KEY for OpenAI's driver), restart the worker, and retry the run."
)


def run_model(
    outer: Scope, driver: BasePromptDriver, prompt: PromptStack | BaseArtifact, invoke: Callable[[], Message]
) -> Message:
    attempt = outer.attempt
    with outer.next("m", driver).entered() as scope:
        # The name is not the model's: switching models must not strand a waiting run.
        step = steps.step_at(scope, "model", "Model")
        done = attempt.replay(step)
        if (done or attempt.host.model) and isinstance(prompt, PromptStack):
            # Adds the structured output tool to the task, which the reply may call.
            driver._init_structured_output(prompt)
        if done:
            return attempt.value_of(done)
        structures.require_replayed(outer)
        attempt.checkpoint(scope)
        try:
            reply = attempt.host.model.run(prompt) if attempt.host.model else invoke()
        except Exception as error:
            raise _failure(driver, error) from None
        attempt.model_answered = True
        attempt.learn_secrets(set(_secrets_in(reply, outer.subject)))
        steps.set_value(step, reply)
        text = (
            reply.to_text() if driver.use_native_tools else reply.to_text().partition("Actions:")[0].strip()
        )
        step.shown = {
            "text": text,
            "input_tokens": reply.usage.input_tokens,
            "output_tokens": reply.usage.output_tokens,
        }
        attempt.store_result(journal.record, step)
        return attempt.value_of(step)


def _failure(driver: BasePromptDriver, error: Exception) -> Signal:
    status = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", None
    )
    model = f"The model {driver.model or ''}".strip()
    # Providers quote part of a wrong key, so their words are left out.
    if status in (401, 403):
        return RunFailure(f"{model} refused the key (HTTP {status}). {_KEY_HINT}")
    if re.search("api.key|credentials", str(error), re.IGNORECASE) and not status:
        return RunFailure(f"{model} has no key. {_KEY_HINT}")
    message = f"{model} failed: {type(error).__name__}: {str(error).rstrip('.')}."
    refused = isinstance(status, int) and 400 <= status < 500 and status not in _PASSING_STATUSES
    if refused or isinstance(error, ImportError | DummyError | LookupError | TypeError):
        return RunFailure(f"{message} Check the agent's prompt driver, then retry the run.")
    return ModelOutage(message)


def _secrets_in(reply: Message, task: object) -> Iterator[str]:
    """Learnt before the reply is stored, since the model's words around a call may repeat its arguments."""
    tools = {tool.name: tool for tool in tools_of(task)}
    for name, path, args in _calls_in(reply):
        gate = gate_of(getattr(tools.get(str(name)), str(path), None))  # type: ignore[arg-type]
        if gate and isinstance(args, dict):
            yield from masking.secrets_in(args, gate.redact)


def _calls_in(reply: Message) -> Iterator[tuple[Any, Any, Any]]:
    for content in reply.get_content_type(ActionCallMessageContent):
        action = content.artifact.value
        yield action.name, action.path, action.input
    for written in re.findall(ActionsSubtask.ACTIONS_PATTERN, reply.to_text()):
        try:
            yield from [
                (call["name"], call["path"], call["input"]) for call in json.loads(written, strict=False)
            ]
        except (ValueError, TypeError, KeyError):
            continue  # Griptape tells the model what is wrong with it.
