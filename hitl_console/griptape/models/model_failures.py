"""Whether a model's error or unusable reply is worth another try, and what people are told about it."""

import os
import re

from griptape.common import ActionCallMessageContent, Message
from griptape.drivers.prompt import BasePromptDriver
from griptape.exceptions import DummyError
from griptape.tasks import ActionsSubtask

from hitl_console.core.masking import MASK
from hitl_console.engine.exceptions import ModelOutage, RunFailure
from hitl_console.griptape.models.model_errors import ProviderError, read_error
from hitl_console.griptape.models.model_stops import Stop

_PASSING_STATUSES = (408, 409, 424, 425, 429, 499)
# AWS sends these with a 400 too.
_PASSING_CODES = ("ThrottlingException", "ServiceQuotaExceededException")
# In the middle of a stream there is no status to go by.
_LASTING_CODES = ("validationException", "invalid_request_error", "context_length_exceeded")
# Most of these come with the status and the type of a rate limit, so only the body tells them apart.
_OUT_OF_MONEY = re.compile(
    "insufficient_quota|credit_balance_|(spend|usage)_limit_(exceeded|reached)"  # OpenAI, Anthropic
    "|billing_(hard_limit_reached|not_active|error)"
    "|credit balance is too low|reached your (specified )?(workspace )?API usage limits"
    "|PerDay|credits are depleted|spending cap|BILLING_DISABLED"  # Gemini
    "|Too many tokens per day|INVALID_PAYMENT_INSTRUMENT"  # Bedrock
)
_FILTER_CODES = ("content_filter", "content_policy_violation")
# AWS and Google refuse a key with a 400 or a 403.
_WRONG_KEY = re.compile(
    "UnrecognizedClient|InvalidSignature|IncompleteSignature|InvalidClientTokenId|ExpiredToken"
    "|API_KEY_INVALID|(invalid|incorrect) api.key|your api.key is valid|api.key was reported",
    re.IGNORECASE,
)
_NEEDS_RECIPE = re.compile(
    r"keyword argument '(temperature|top_p|top_k)'|type: (redacted_)?thinking|missing a .?thought_signature"
)
# By name, as the SDKs are optional.
_SETUP_ERRORS = ("NoRegionError", "ParamValidationError", "LocalProtocolError", "UnsupportedProtocol")
_UNSENDABLE = re.compile(r"Unsupported (.* artifact|prompt stack content) type|Streaming is required")
# Griptape's Google driver raises this for a part with no text.
_EMPTY_PART = re.compile(r"Unsupported message content type .*\btext=''", re.DOTALL)

_KEY_VARIABLE = re.compile("API_KEY|ACCESS_KEY|_TOKEN")
_KEY_SHAPE = re.compile(r"\b(sk-|xai-|pplx-|hf_|gsk_|AIza|A[KS]IA[A-Z0-9]{4})|\w\*{3}|\*{3}\w")
_SHORTEST_KEY = 8
_QUOTED_END = 4

_KEY_HINT = (
    "Check the model's key (OPENAI_API_KEY for OpenAI's driver), restart the worker, and retry the run."
)
_NOT_REPEATED = "Tool calls that have finished are kept, and a retry does not repeat them."
_MORE_TOKENS = f"Raise the driver's max_tokens or shorten the prompt, then retry the run. {_NOT_REPEATED}"


def failure_of_error(driver: BasePromptDriver, error: BaseException) -> RunFailure | ModelOutage:
    model, text, said = _name_of(driver), str(error), read_error(error)
    label = ", ".join(filter(None, [f"HTTP {said.status}" if said.status else "", said.code]))
    # Providers quote keys and signed headers when they deny access, so their words are left out.
    if said.status == 401 or (said.status in (400, 403) and _WRONG_KEY.search(f"{said.code} {text}")):
        return RunFailure(f"{model} refused the key (HTTP {said.status}). {_KEY_HINT}")
    if said.status == 402 or _OUT_OF_MONEY.search(f"{said.code} {text} {said.body}"):
        return RunFailure(
            f"{model} has no quota or credit left ({label}). Check the account's plan and billing, "
            "then retry the run."
        )
    if said.status == 403:
        return RunFailure(
            f"{model} denied access ({label}). Check that the account or role may use this model, "
            "in this region, then retry the run."
        )
    if said.code in _FILTER_CODES:
        return RunFailure(f"{model} blocked the prompt ({label}). {_NOT_REPEATED}")
    if _EMPTY_PART.match(text):
        return ModelOutage(f"{model} gave an empty reply. {_NOT_REPEATED}")
    if not label and re.search("api.key|credentials", text, re.IGNORECASE):
        return RunFailure(f"{model} has no key. {_KEY_HINT}")
    message = f"{model} failed: {type(error).__name__}: {_without_keys(text, driver).rstrip('.')}."
    if _NEEDS_RECIPE.search(text):
        return RunFailure(
            f"{message} Use the driver that docs/guides/models.md gives for it, then retry the run."
        )
    if _is_lasting(error, said):
        return RunFailure(f"{message} Check the agent's prompt driver, then retry the run.")
    return ModelOutage(message, said.retry_after)


def failure_of_reply(
    driver: BasePromptDriver, reply: Message | None, stop: Stop, *, has_tools: bool = False
) -> RunFailure | ModelOutage | None:
    """`reply` is None if the driver raised, as it may on a response that was cut off."""
    model = _name_of(driver)
    if stop.refusal:
        words = _without_keys("".join(stop.refusal), driver)
        return RunFailure(f'{model} refused to answer: "{words}" {_NOT_REPEATED}')
    if stop.is_block:
        what = "the prompt" if stop.prompt_blocked else "its reply"
        return RunFailure(f"{model} blocked {what} ({stop.reason}). {_NOT_REPEATED}")
    if reply is not None and stop.is_limit and has_tools and _begins_a_call(driver, reply):
        # What is left of the arguments may well be valid: a list of ids, but no `dry_run`.
        return RunFailure(
            f"{model} ran out of tokens in a tool call ({stop.reason}), so none of that turn's calls ran. "
            f"{_MORE_TOKENS}"
        )
    if reply is not None and not _is_empty(driver, reply):
        return None
    if stop.is_limit:
        return RunFailure(f"{model} ran out of tokens before it had a reply ({stop.reason}). {_MORE_TOKENS}")
    if reply is None:
        return None
    reason = f" (stop reason: {stop.reason})" if stop.reason else ""
    return ModelOutage(f"{model} gave an empty reply{reason}. {_NOT_REPEATED}")


def outside_a_run(message: str) -> str:
    """The message without its advice on workers and retries."""
    advice = r"(, restart the worker)?, (and|then) retry the run"
    return re.sub(advice, "", message).replace(_NOT_REPEATED, "").strip()


def _is_lasting(error: BaseException, said: ProviderError) -> bool:
    if said.status:
        return said.status < 500 and said.status not in _PASSING_STATUSES and said.code not in _PASSING_CODES
    return (
        said.code in _LASTING_CODES
        or isinstance(error, ImportError | DummyError | LookupError | TypeError)
        or type(error).__name__ in _SETUP_ERRORS
        or bool(_UNSENDABLE.match(str(error)))
    )


def _begins_a_call(driver: BasePromptDriver, reply: Message) -> bool:
    is_written = not driver.use_native_tools and "Actions:" in reply.to_text()
    return is_written or reply.has_any_content_type(ActionCallMessageContent)


def _is_empty(driver: BasePromptDriver, reply: Message) -> bool:
    text = reply.to_text()
    if not driver.use_native_tools and not re.search(ActionsSubtask.ACTIONS_PATTERN, text):
        text = [text, *re.findall(ActionsSubtask.ANSWER_PATTERN, text, re.MULTILINE)][-1]
    return reply.is_text() and not text.strip()


def _name_of(driver: BasePromptDriver) -> str:
    return f"The model {driver.model or ''}".strip()


def _without_keys(text: str, driver: BasePromptDriver) -> str:
    """Masks each word that looks like a key or holds an end of one, since providers quote keys in part."""
    keys = [getattr(holder, "api_key", None) for holder in (driver, getattr(driver, "_client", None))]
    keys += [value for name, value in os.environ.copy().items() if _KEY_VARIABLE.search(name)]
    known = [key.strip() for key in keys if isinstance(key, str) and len(key.strip()) >= _SHORTEST_KEY]
    for key in known:
        text = text.replace(key, MASK)
    ends = [end for key in known for end in (key[:_QUOTED_END], key[-_QUOTED_END:])]

    def shown(word: re.Match[str]) -> str:
        return MASK if _KEY_SHAPE.search(word[0]) or any(end in word[0] for end in ends) else word[0]

    return re.sub(r"[\w*+/=-]+(?:(?:\.+|…)[\w*+/=-]+)*", shown, text)
