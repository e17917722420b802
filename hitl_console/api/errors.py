"""Turns every error into an RFC 9457 problem details response."""

import json
import logging
from http import HTTPStatus
from typing import Any

from django.core.exceptions import DisallowedHost, RequestDataTooBig, SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError
from pydantic import BaseModel, Field

from hitl_console.base import encryption, limits, storage
from hitl_console.base.errors import Invalid, NotFound, Problem

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
DOCS_PATH = "/api/v1/docs"
_MAX_FIELDS_REPORTED = 20


class ProblemDetails(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="For people. It may be reworded.")
    code: str = Field(description="For programs. It is stable.")
    fields: dict[str, str] = Field(description="A message for each input at fault.")
    run_id: str | None = Field(None, description="With `conversation_busy`: the run in the way.")


def problem_response(status: int, code: str, detail: str, **members: Any) -> HttpResponse:
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail, "code": code}
    response = JsonResponse({**body, "fields": {}, **members}, status=status, content_type=MEDIA_TYPE)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    if "retry_after" in members:
        response["Retry-After"] = members["retry_after"]
    return response


def handle_exception(request: HttpRequest, error: Any) -> HttpResponse:
    match error:
        case Problem():
            return problem_response(
                error.status, error.code, error.message, fields=error.fields, **error.extra
            )
        case ValidationError():
            return handle_exception(request, _validation_problem(error.errors))
        case AuthenticationError():
            detail = "Send a token that has not expired or been revoked, as `Authorization: Bearer TOKEN`."
            return problem_response(401, "unauthenticated", detail)
        case HttpError(__cause__=RecursionError()):
            return handle_exception(request, too_deep())
        case HttpError(__cause__=json.JSONDecodeError() as cause):
            return problem_response(400, "malformed_json", f"The body is not JSON. {cause}.")
        case HttpError():
            return problem_response(
                400, "malformed_json", "The body is not JSON in UTF-8, or holds a huge number."
            )
        case RequestDataTooBig():
            return problem_response(
                413, "body_too_large", f"The body is over the limit of {limits.BODY_BYTES >> 20} MiB."
            )
        case DisallowedHost():
            return problem_response(400, "unknown_host", "The Host header does not match HITL_BASE_URL.")
        case SuspiciousOperation():
            return problem_response(400, "bad_request", "The request is malformed.")
        case Http404():
            return problem_response(404, "no_such_route", f"There is no such route. {DOCS_PATH} lists them.")
        case encryption.Unreadable():
            logger.error("%s", error)
            return problem_response(503, "data_unreadable", encryption.UNREADABLE)
        case _ if isinstance(error, OperationalError | InterfaceError) or storage.fault_behind(error):
            logger.error("The database failed %s %r: %s", request.method, request.path, error)
            fault = storage.fault_behind(error)
            detail = storage.MESSAGES[fault] if fault else "The database is not answering. Try again."
            response = problem_response(503, "database_unavailable", detail)
            response["Retry-After"] = "1"
            return response
    logger.error("%s %r failed.", request.method, request.path, exc_info=error)
    return problem_response(500, "internal_error", "The console failed. Its log has the cause.")


def too_deep() -> Problem:
    return Invalid(
        "body_too_deep", f"Nesting in the body is deeper than the limit of {limits.ARGUMENT_DEPTH}."
    )


def _validation_problem(errors: list[dict[str, Any]]) -> Problem:
    fields: dict[str, str] = {}
    for error in errors[:_MAX_FIELDS_REPORTED]:
        source, *location = error["loc"]
        if source == "path":
            return NotFound(location[0].removesuffix("_id"))
        # For the body, the location starts with the name of the view's parameter. Skip that.
        names = location[1:] if source == "body" else location[-1:]
        if not names and error["type"] != "string_unicode":
            return Invalid("invalid", "The body must be a JSON object.")
        message = "There is no such field." if error["type"] == "extra_forbidden" else f"{error['msg']}."
        # These two lists name the place of a mistake, as the services' own checks do: `limits.0.max`.
        path = ".".join(map(str, names[: 3 if names[:1] in (["stages"], ["limits"]) else 1]))
        fields.setdefault(path[: limits.NAME_CHARACTERS] if names else "body", message)
    code = "unknown_field" if any(error["type"] == "extra_forbidden" for error in errors) else "invalid"
    return Invalid(code, " ".join(f"{name}: {text}" for name, text in fields.items()), fields=fields)
