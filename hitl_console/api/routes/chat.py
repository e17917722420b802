"""The route that takes a chat's input, in AG-UI. The body comes from a customer's browser."""

import json
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from ag_ui.core import ResumeEntry
from django.http import HttpResponseBase
from ninja import Header, Router
from pydantic import BaseModel, Field

from hitl_console.api.common.auth import ApiRequest
from hitl_console.api.common.customers import ON_BEHALF_OF, customer_in, text_in
from hitl_console.api.common.inputs import example
from hitl_console.api.common.rate_limit import count_creation
from hitl_console.api.common.streams import DOCUMENTED, LastEventId, stream_to_token
from hitl_console.api.common.tracing import CallersTrace
from hitl_console.base import limits
from hitl_console.base.errors import Invalid, NotFound, invalid_field
from hitl_console.base.values import check_json, clean_name, clean_text
from hitl_console.core.runs import threads

router = Router(tags=["Runs"])

_CONTEXT = "HITL-Context"


class ChatMessage(BaseModel):
    id: str
    role: str
    content: Any = None


class ChatInput(BaseModel):
    """What is read of AG-UI's `RunAgentInput`. Its other fields are ignored."""

    model_config = example(
        threadId="support", runId="1", messages=[{"id": "m1", "role": "user", "content": "Hello"}]
    )

    thread_id: str = Field(alias="threadId", min_length=1, max_length=limits.NAME_CHARACTERS)
    run_id: str = Field(alias="runId", max_length=limits.NAME_CHARACTERS)
    messages: list[ChatMessage] = Field(description="Only the newest with the role `user` is taken.")
    resume: list[ResumeEntry] | None = Field(None, max_length=limits.REQUESTS_PER_RUN)


@router.post("/agents/{path:name}/ag-ui", openapi_extra=DOCUMENTED)
def chat_with_agent(
    request: ApiRequest,
    name: str,
    body: ChatInput,
    trace: Header[CallersTrace],
    on_behalf_of: Annotated[str, Header(alias=ON_BEHALF_OF, description="The customer, in UTF-8.")],
    context: Annotated[str | None, Header(alias=_CONTEXT, description="A JSON object, in UTF-8.")] = None,
    last_event_id: LastEventId = None,
) -> HttpResponseBase:
    """Start a turn with the newest user message, or answer questions with `resume`. A repeat does no harm."""
    if not (customer := customer_in(on_behalf_of)):
        raise invalid_field(ON_BEHALF_OF, f"{ON_BEHALF_OF} must name the customer.")
    thread = threads.named(request.auth, name, customer, body.thread_id)
    count = partial(count_creation, request.auth)
    send = partial(
        threads.send, thread, context=_context_in(context), if_new=count, trace_headers=dict(trace)
    )
    if body.resume:
        replies = list(map(_reply_in, body.resume))
        question, message = threads.reply(thread, replies, if_new=count), None
        assert question.run is not None
        run, after = question.run, str(question.pk)
        # A client keeps a message that was refused. That must not keep it from answering.
        with suppress(Invalid):
            message = _newest_message(body)
        turn = send(*message) if message else run
        has_moved_on = all(each.is_passed_over for each in replies)
        if has_moved_on and question.decided_at and turn.created_at >= question.decided_at:
            run, after = turn, ""
    else:
        run, after = send(*_newest_message(body)), ""
    seen = {
        each.id: each.content
        for each in body.messages
        if each.role == "assistant" and isinstance(each.content, str)
    }
    echoed = {"thread_id": body.thread_id, "run_id": body.run_id}
    return stream_to_token(request, run, customer, after=last_event_id or after, seen=seen, **echoed)


def _newest_message(body: ChatInput) -> tuple[str, str]:
    """Its id and its text."""
    message = next((each for each in reversed(body.messages) if each.role == "user"), None)
    if message is None:
        raise invalid_field("messages", "There is no message with the role `user`.")
    parts = message.content if isinstance(message.content, list) else [message.content]
    texts = [
        part.get("text") if isinstance(part, dict) and part.get("type") == "text" else part for part in parts
    ]
    if not all(isinstance(text, str) for text in texts):
        problem = "The newest message holds something other than text. Only text is taken."
        raise invalid_field("messages", problem, "unsupported_content")
    text = clean_text("\n".join(map(str, texts)), "input", required=True)
    return clean_name(message.id, "id", required=True), text


def _reply_in(entry: ResumeEntry) -> threads.Reply:
    try:
        request_id = UUID(entry.interrupt_id)
    except ValueError:
        raise NotFound("question") from None
    return threads.Reply(request_id, entry.payload, is_passed_over=entry.status == "cancelled")


def _context_in(header: str | None) -> dict[str, Any] | None:
    if header is None:
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(context := json.loads(text_in(header, _CONTEXT)), dict):
            check_json(context, "context")
            return context
    raise invalid_field(_CONTEXT, f"{_CONTEXT} must be a JSON object.")
