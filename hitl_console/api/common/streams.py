"""Answering a token with a run's events."""

from typing import Annotated, Any

from django.http import HttpResponseBase
from ninja import Header

from hitl_console.api.common.auth import ApiRequest, Token
from hitl_console.base.errors import NotFound
from hitl_console.core.models import Run
from hitl_console.core.runs import customers
from hitl_console.streams import event_stream

LastEventId = Annotated[
    str | None, Header(alias="Last-Event-ID", description="The id of the last event that the client got.")
]
# For a route's `openapi_extra`.
DOCUMENTED = {
    "responses": {
        200: {
            "description": "AG-UI events, as server-sent events",
            "content": {"text/event-stream": {"schema": {"type": "string"}}},
        }
    }
}


def stream_to_token(request: ApiRequest, run: Run, customer: str, **options: Any) -> HttpResponseBase:
    """`options` are those of `event_stream`."""

    def recheck() -> None:
        if not (actor := Token()(request)):
            raise NotFound("run")
        customers.get_streamed_run(actor, run.pk, customer)

    return event_stream(request, run, actor=request.auth, recheck=recheck, **options)
