"""The decorators for every view that needs a signed-in user."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_http_methods

from hitl_console.accounts.consent import Held
from hitl_console.base.errors import Problem
from hitl_console.web.errors import problem_page
from hitl_console.web.held_changes import ask_second_admin
from hitl_console.web.http import get_actor, is_fetch

View = Callable[..., HttpResponseBase]


def page(*roles: str, methods: Sequence[str] = ("GET", "HEAD")) -> Callable[[View], View]:
    """Require a signed-in user, with one of these roles if any is given.

    The view is called as `view(request, actor, ...)`. If it raises a `Problem`, that becomes an error
    response.
    """

    def decorate(view: View) -> View:
        @require_http_methods(methods)
        @wraps(view)
        def wrapper(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            actor = get_actor(request)
            if actor is None:
                if is_fetch(request):
                    return JsonResponse({"code": "signed_out", "message": "You are signed out."}, status=401)
                return redirect_to_login(request.get_full_path())
            try:
                if roles and actor.roles.isdisjoint(roles):
                    actor.require(roles[0], "This page")
                response = view(request, actor, *args, **kwargs)
            except Held as held:
                response = ask_second_admin(request, held)
            except Problem as problem:
                response = problem_page(request, problem)
            add_never_cache_headers(response)
            return response

        return wrapper

    return decorate


form_page = partial(page, methods=("GET", "POST"))
button = partial(page, methods=("POST",))
