"""Builds the Django Ninja API from the routers, and completes its OpenAPI document."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from csp.decorators import csp_update
from django.http import Http404, HttpRequest
from django.views.decorators.http import require_safe
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.operation import Operation

from hitl_console.api import errors
from hitl_console.api.common import held_changes
from hitl_console.api.common.auth import Token
from hitl_console.api.common.query_params import check_query
from hitl_console.api.routes import agents, audit, chat, external, rules, runs

_DESCRIPTION = """\
Start runs, decide requests, and ask for approvals from agents that run elsewhere.

Make a token on the Tokens page or with `hitl-console token create NAME`, and press **Authorize**.
Lists are oldest first. An unknown, empty or repeated query parameter is refused.
Durations are seconds. Errors are RFC 9457 problem details with a stable `code`.
"""
_PROBLEM = {errors.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
_ERROR_RESPONSES = {
    400: "The body is not JSON, or the host is unknown",
    401: "No valid token",
    403: "Your roles, your teams or the token's agents do not allow it",
    404: "It does not exist, or you may not see it",
    409: "Its present state does not allow it",
    413: "The body is too large",
    422: "Invalid input",
    429: "This token creates runs or requests too fast",
    503: "The database is not answering, is read-only, or has a full disk",
}
_ONLY_FOR_WRITES = (409, 413, 429)


def _docs_view(view: Any) -> Any:
    # Swagger UI's stylesheet embeds its icons as data: URLs.
    return require_safe(csp_update({"img-src": ["'self'", "data:"]})(view))


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> Any:
        document = super().get_openapi_schema(**options)
        document["components"]["schemas"]["ProblemDetails"] = errors.ProblemDetails.model_json_schema()
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                if held_changes.can_wait(method, path):
                    operation["responses"][202] = held_changes.DOCUMENTED
                for status, meaning in _ERROR_RESPONSES.items():
                    if method != "get" or status not in _ONLY_FOR_WRITES:
                        operation["responses"][status] = {"description": meaning, "content": _PROBLEM}
        return document


def _with_checked_query(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def checked(request: HttpRequest, **values: Any) -> Any:
        if request.GET:
            check_query(request.GET, _query_parameters()[view.__name__])
        return view(request, **values)

    return checked


@cache
def _query_parameters() -> dict[str, list[str]]:
    """Map each operation to its query parameters, as the OpenAPI document lists them."""
    return {
        operation["operationId"]: [each["name"] for each in operation["parameters"] if each["in"] == "query"]
        for methods in api.get_openapi_schema()["paths"].values()
        for operation in methods.values()
    }


api = _Api(
    title="HITL Console API",
    version="1",
    description=_DESCRIPTION,
    urls_namespace="api",
    auth=Token(),
    # Turn the validator off, so that the docs page contacts no other host.
    docs=Swagger({"validatorUrl": None}),
    docs_decorator=_docs_view,
)
for kind in (Exception, Http404, HttpError, ValidationError):
    api.add_exception_handler(kind, errors.handle_exception)
api.add_decorator(_with_checked_query)
api.add_decorator(held_changes.answer_with_request)
for routes in (runs, chat, external, agents, rules, audit):
    api.add_router("", routes.router)
