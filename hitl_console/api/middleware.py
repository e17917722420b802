"""Django middleware that sends API calls straight to their views."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.urls import resolve

from hitl_console.api import errors
from hitl_console.base import versions

_Handler = Callable[[HttpRequest], HttpResponse]


def serve_api(get_response: _Handler) -> _Handler:
    """Answer paths under /api/ without running the rest of the middleware.

    That middleware (sessions, CSRF and so on) is for browsers. It takes time, and reports errors as HTML.
    A process that a newer version has left behind answers only its probes.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        path = request.path_info
        if versions.outdated.is_set() and path not in ("/healthz", "/readyz"):
            return errors.problem_response(503, "database_unavailable", versions.NEWER)
        if not path.startswith("/api/") or (path == errors.DOCS_PATH and request.method == "GET"):
            return get_response(request)
        try:
            response = _dispatch(request)
        except Exception as error:
            response = errors.handle_exception(request, error)
        response.setdefault("Cache-Control", "no-store")
        if not response.streaming:
            response["Content-Length"] = len(response.content)
        return response

    return middleware


def _dispatch(request: HttpRequest) -> HttpResponse:
    request.get_host()
    match = request.resolver_match = resolve(request.path_info)
    response = match.func(request, *match.args, **match.kwargs)
    if response.status_code == 405:
        allowed = ", ".join(sorted(response["Allow"].split(", ")))
        response = errors.problem_response(405, "method_not_allowed", f"This route takes {allowed}.")
        response["Allow"] = allowed
    return response
