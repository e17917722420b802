"""The 202 for a change that waits for a second admin."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.http import HttpRequest, JsonResponse
from pydantic import BaseModel, Field

from hitl_console.accounts.consent import Held
from hitl_console.core import second_admin


class Waiting(BaseModel):
    request_id: UUID = Field(description="The change is made when this request is approved.")
    detail: str


DOCUMENTED = {
    "description": "With HITL_SECOND_ADMIN, a change that could loosen control waits for another admin",
    "content": {"application/json": {"schema": Waiting.model_json_schema()}},
}


class Asked(Exception):
    """For a change that has its request already. It takes that request's id."""


def can_wait(method: str, path: str) -> bool:
    return method != "get" and (path.startswith("/api/v1/rules") or path.endswith("/resume"))


def answer_with_request(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def answering(request: HttpRequest, **values: Any) -> Any:
        try:
            return view(request, **values)
        except Held as held:
            request_id = second_admin.ask(held).pk
        except Asked as asked:
            [request_id] = asked.args
        reply = Waiting(
            request_id=request_id, detail="This change is made only if another admin approves it."
        )
        return JsonResponse(
            reply.model_dump(), status=202, headers={"Location": f"/api/v1/requests/{request_id}"}
        )

    return answering
