"""Serving pages."""

from urllib.parse import urlsplit

from hitl_console.base import environment as env
from hitl_console.base import limits
from hitl_console.base.paths import bundled
from hitl_console.settings.common import HITL_BASE_URL

HITL_LINK_HOSTS = env.hosts("HITL_LINK_HOSTS")
# `demo` sets this for its web process, which then serves the customer page.
HITL_DEMO_TOKEN = env.text("HITL_DEMO_TOKEN")

ROOT_URLCONF = "hitl_console.urls"
ALLOWED_HOSTS = [urlsplit(HITL_BASE_URL).hostname or "", "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [HITL_BASE_URL]
CSRF_FAILURE_VIEW = "hitl_console.web.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.BODY_BYTES
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "hitl_console.api.middleware.serve_api",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "hitl_console.web.session_checks.SessionChecks",
    "hitl_console.web.errors.WrongMethodPage",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [bundled("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "hitl_console.web.context_processors.navigation",
            ],
            "builtins": ["django.templatetags.static", "hitl_console.web.templatetags.ui"],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [bundled("static")]
WHITENOISE_USE_FINDERS = True
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "frame-ancestors": ["'none'"],
        "form-action": ["'self'"],
    }
}
