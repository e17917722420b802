"""Error responses for pages: HTML for a browser, and JSON for our own scripts."""

import sys
from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django.views import defaults

from hitl_console.base import encryption, storage
from hitl_console.base.errors import Forbidden, Problem
from hitl_console.web.http import is_fetch
from hitl_console.web.ways_on import ways_on

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    405: "Nothing was changed",
    409: "That cannot be done now",
    422: "That did not work",
}


def problem_page(request: HttpRequest, problem: Problem) -> HttpResponse:
    if is_fetch(request):
        body = {"code": problem.code, "message": problem.message, "fields": problem.fields}
        return JsonResponse(body, status=problem.status)
    title = _TITLES.get(problem.status, HTTPStatus(problem.status).phrase)
    context = {"title": title, "problem": problem, "ways_on": ways_on(request, problem.code)}
    return render(request, "problem.html", context, status=problem.status)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render(request, "404.html", {"ways_on": ways_on(request, "not_found")}, status=404)


class WrongMethodPage(MiddlewareMixin):
    """Django's 405 is blank. People meet it when they sign in again after pressing a button."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code != HTTPStatus.METHOD_NOT_ALLOWED or request.method != "GET":
            return response
        problem = Problem(
            "method_not_allowed", "This address belongs to a button. Go back, and press it again."
        )
        problem.status = response.status_code
        page = problem_page(request, problem)
        page["Allow"] = response["Allow"]
        return page


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles any uncaught error, whether from a view or from middleware."""
    if isinstance(sys.exception(), encryption.Unreadable):
        return _unavailable(request, "This cannot be read", "data_unreadable", encryption.UNREADABLE)
    fault = storage.fault_behind(sys.exception())
    return _cannot_save(request, fault) if fault else defaults.server_error(request)


def too_many_attempts(request: HttpRequest) -> HttpResponse:
    """The sign-in limit also refuses when it cannot store its count."""
    if fault := storage.current_fault():
        return _cannot_save(request, fault)
    return render(request, "429.html", {"ways_on": ways_on(request)}, status=429)


def _cannot_save(request: HttpRequest, fault: str) -> HttpResponse:
    return _unavailable(request, "Nothing can be saved", "database_unavailable", storage.MESSAGES[fault])


def _unavailable(request: HttpRequest, title: str, code: str, message: str) -> HttpResponse:
    problem = Problem(code, message)
    problem.status = 503
    if is_fetch(request):
        return problem_page(request, problem)
    # Without the request, as the sidebar would need the database.
    return render(None, "problem.html", {"title": title, "problem": problem}, status=problem.status)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    # Signing in changes the token, so this is a second tab that was left at the sign-in.
    if request.path.startswith(reverse("account_login")) and request.user.is_authenticated:
        return redirect(settings.LOGIN_REDIRECT_URL)
    message = (
        "The form was too old or came from another address, so nothing was changed. Reload the page and "
        f"try again. Behind a proxy, HITL_BASE_URL must be the address in the browser. ({reason})"
    )
    return problem_page(request, Forbidden("csrf", message))
