"""Serving behind a proxy that ends TLS, which an https HITL_BASE_URL implies."""

from urllib.parse import urlsplit

from hitl_console.base import environment as env
from hitl_console.settings.common import HITL_BASE_URL

_behind_tls = HITL_BASE_URL.startswith("https://")

# Sign-in limits count by client. Without this, all clients would share the proxy's address.
ALLAUTH_TRUSTED_PROXY_COUNT = int(env.number("HITL_PROXY_COUNT", int(_behind_tls)))

if _behind_tls:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(HITL_BASE_URL).netloc
    # Probes and Prometheus reach each web process directly.
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$"]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # HSTS preloading binds a whole domain in every browser; only its owner can choose that.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]
