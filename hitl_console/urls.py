"""The root URLconf: the API and the pages."""

from django.conf import settings
from django.urls import URLPattern, URLResolver, include, path

from hitl_console.web import shop

handler404 = "hitl_console.web.errors.not_found"
handler429 = "hitl_console.web.errors.too_many_attempts"
handler500 = "hitl_console.web.errors.server_error"

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("hitl_console.api.urls")),
    path("", include("hitl_console.web.urls")),
]
if settings.HITL_DEMO_TOKEN:
    urlpatterns.append(path("shop/", shop.page, name="shop"))
