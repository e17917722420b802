"""One model turn: replayed from the journal, or asked and stored. Of a failure, only the prompt is stored."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from griptape.artifacts import ActionArtifact, BaseArtifact, ListArtifact
from griptape.common import ActionCallMessageContent, Message, PromptStack
from griptape.drivers.prompt import BasePromptDriver
from griptape.tasks import ActionsSubtask

from hitl_console.core import masking
from hitl_console.core.runs import journal, public
from hitl_console.engine import steps, waits
from hitl_console.engine.attempts import places
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import ModelOutage, RunFailure
from hitl_console.griptape import structures
from hitl_console.griptape.activities import tools_of
from hitl_console.griptape.models import (
    chat_spans,
    costs,
    cut_replies,
    model_stops,
    prompts,
    public_turns,
    replies,
)
from hitl_console.griptape.models.model_failures import failure_of_error, failure_of_reply
from hitl_console.griptape.templates import pasted


def run_model(
    outer: Scope, driver: BasePromptDriver, prompt: PromptStack | BaseArtifact, invoke: Callable[[], Message]
) -> Message:
    attempt = outer.attempt
    with places.take(
        outer, "m", "a model call", lambda: _contents(driver, prompt), driver
    ).entered() as scope:
        # The step is not named after the model, so that a waiting run survives a change of model.
        step = steps.step_at(scope, "model", "Model")
        done = attempt.replay(step)
        if (done or attempt.host.model) and isinstance(prompt, PromptStack):
            # Adds the structured output tool to the task, which the reply may call.
            driver._init_structured_output(prompt)
        if done:
            return attempt.value_of(done)
        structures.require_replayed(outer)
        scope.checkpoint()
        base = prompts.base_for(outer)
        attempt.check_lease(in_action=scope.in_action)
        _restore_meta(prompt, outer.subject)
        stand_in = attempt.host.model
        asked = (stand_in, partial(stand_in.run, prompt)) if stand_in else (driver, invoke)
        has_tools = bool(tools_of(outer.subject) or getattr(prompt, "tools", None))
        ask = partial(chat_spans.traced, scope, prompt, partial(_ask, *asked, has_tools=has_tools))
        # Called afterwards, as a driver may add to the prompt.
        sent = partial(prompts.detail_of, outer, step.key, prompt, base, is_native=driver.use_native_tools)
        try:
            with public_turns.relayed(outer, driver, prompt):
                reply, is_cut = waits.through_outages(scope, ask)
        except RunFailure:
            attempt.store(journal.keep_details, attempt.lease, sent()[0])
            raise
        attempt.model_answered = True
        attempt.learn_secrets(set(_secrets_in(reply, outer.subject)))
        attempt.learn_credentials([args for *_, args in replies.calls_in(reply)])
        steps.set_value(attempt, step, reply)
        step.shown = {"text": replies.words_in(reply, is_native=driver.use_native_tools)}
        details, base = sent()
        step.along = [costs.usage_of(asked[0], reply), *details]
        if (remark := public_turns.remark_in(reply)) and public_turns.is_public(outer, driver, prompt):
            step.shown[public.REMARK] = remark
        cut_replies.note(outer, step, is_cut=is_cut)
        attempt.store_result(journal.record, step)
        attempt.prompts[outer.key] = base
        pasted.hand([step.value, reply.to_text()])
        return attempt.value_of(step)


def _contents(driver: BasePromptDriver, prompt: PromptStack | BaseArtifact) -> list[str]:
    messages = prompt.messages if isinstance(prompt, PromptStack) else ()
    artifacts = [content.artifact for message in messages for content in message.content] or [prompt]
    return [driver.model, *(each.to_bytes().hex() for each in artifacts if isinstance(each, BaseArtifact))]


def _ask(driver: BasePromptDriver, invoke: Callable[[], Message], *, has_tools: bool) -> tuple[Message, bool]:
    """Gives the reply, and whether the token limit ended it."""
    with model_stops.watching() as stop:
        try:
            reply = invoke()
        except Exception as error:
            raise failure_of_reply(driver, None, stop) or failure_of_error(driver, error) from None
    stop.note_usage(reply.usage.output_tokens, driver.max_tokens)
    if failure := failure_of_reply(driver, reply, stop, has_tools=has_tools):
        raise failure
    return reply, stop.is_limit


def stop_futile_retry(driver: BasePromptDriver, state: Any) -> None:
    """Griptape asks again within seconds, whatever the provider said."""
    error = state.outcome.exception()
    failure = failure_of_error(driver, error)
    if not isinstance(failure, ModelOutage):
        raise error
    if failure.retry_after and failure.retry_after.total_seconds() > driver.min_retry_delay:
        raise error


def _restore_meta(prompt: PromptStack | BaseArtifact, task: object) -> None:
    """Griptape rebuilds earlier calls without their `meta`, where a driver keeps a provider's signatures."""
    if not isinstance(prompt, PromptStack):
        return
    originals = [call for turn in getattr(task, "subtasks", ()) for call in _calls_of(turn)]
    if not any(call.meta.keys() - {"is_react_prompt"} for call in originals):
        return
    rebuilt = [
        call.artifact for sent in prompt.messages for call in sent.get_content_type(ActionCallMessageContent)
    ]
    # By position, as tags may repeat, and from the end, as history comes first.
    for original, artifact in zip(reversed(originals), reversed(rebuilt), strict=False):
        if artifact.value.tag == original.value.tag:
            drivers_own = {name: value for name, value in original.meta.items() if name != "is_react_prompt"}
            artifact.meta = drivers_own | artifact.meta


def _calls_of(turn: Any) -> list[ActionArtifact]:
    """Kept on the turn, as Griptape builds its `input` anew each time."""
    if "_hitl_calls" not in vars(turn):
        is_native = isinstance(turn, ActionsSubtask) and turn.actions
        parts = given.value if is_native and isinstance(given := turn.input, ListArtifact) else ()
        vars(turn)["_hitl_calls"] = [part for part in parts if isinstance(part, ActionArtifact)]
    return vars(turn)["_hitl_calls"]


def _secrets_in(reply: Message, task: object) -> Iterator[str]:
    """The redacted values in the reply's calls.

    They are needed before the reply is stored, as its text may repeat them.
    """
    for name, path, args in replies.calls_in(reply):
        if isinstance(args, dict):
            yield from masking.secrets_in(args, replies.redacted_names(task, name, path))
