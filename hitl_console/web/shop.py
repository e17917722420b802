"""The demo's customer page, and the backend that a shop would put between it and the API.

Both exist only where `demo` has set HITL_DEMO_TOKEN. docs/guides/chat.md has a backend for real use.
"""

import secrets
from collections.abc import Awaitable, Callable
from datetime import timedelta
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

AGENT = "shop"
_COOKIE = "shop_customer"
_Application = Callable[[Any, Any, Any], Awaitable[None]]


@require_safe
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    """Each browser is one customer, named by a signed cookie."""
    customer = _customer(request) or f"guest-{secrets.token_hex(4)}"
    response = render(request, "shop.html", {"customer": customer})
    response.set_signed_cookie(
        _COOKIE, customer, max_age=timedelta(days=365), path="/shop/", httponly=True, samesite="Lax"
    )
    return response


def with_shop_backend(application: _Application) -> _Application:
    """Turn a customer's POST to /shop/chat into a call of the API, with the token and the customer's name."""

    async def middleware(scope: Any, receive: Any, send: Any) -> None:
        if (scope["method"], scope["path"]) == ("POST", "/shop/chat"):
            scope = _as_api_call(scope)
        await application(scope, receive, send)

    return middleware if settings.HITL_DEMO_TOKEN else application


def _as_api_call(scope: dict[str, Any]) -> dict[str, Any]:
    request = ASGIRequest(scope, BytesIO())
    kept = (b"host", b"content-type", b"content-length", b"x-forwarded-proto")
    headers = [(name, value) for name, value in scope["headers"] if name in kept]
    # A page on another port is sent the cookie too, but cannot post JSON. With no token, the API answers 401.
    if (customer := _customer(request)) and request.content_type == "application/json":
        headers += [
            (b"authorization", f"Bearer {settings.HITL_DEMO_TOKEN}".encode()),
            (b"hitl-on-behalf-of", customer.encode()),
        ]
    return {**scope, "path": f"/api/v1/agents/{AGENT}/ag-ui", "query_string": b"", "headers": headers}


def _customer(request: HttpRequest) -> str:
    return request.get_signed_cookie(_COOKIE, default="") or ""
