"""What `check --deploy` adds to Django's own checks."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks
from django.db import DatabaseError

from hitl_console.base import environment as env


def check_deployment(**_: Any) -> list[checks.CheckMessage]:
    return [*_addresses(), *_stores(), *_keys(), *_data_key(), *_second_admin()]


def _addresses() -> Iterator[checks.CheckMessage]:
    base = urlsplit(settings.HITL_BASE_URL)
    if base.scheme != "https":
        yield checks.Warning(
            "HITL_BASE_URL is not https, so passwords, tokens and decisions travel in the clear.",
            hint="Put a TLS proxy in front and set HITL_BASE_URL to its address."
            " That also settles Django's warnings about HSTS, redirects and cookies.",
            id="hitl.W001",
        )
    if base.path or base.query or base.fragment:
        yield checks.Error(
            "HITL_BASE_URL has a path, but the console is served only at the root of a host.",
            hint="Give it a host name of its own, such as https://console.example.com.",
            id="hitl.E002",
        )


def _stores() -> Iterator[checks.CheckMessage]:
    if settings.DATABASES["default"]["ENGINE"].endswith("sqlite3"):
        yield checks.Warning(
            "The database is SQLite, which serves one machine and one writer at a time.",
            hint="Set HITL_DATABASE_URL to postgresql://user:password@host/name.",
            id="hitl.W003",
        )
    if not env.text("HITL_REDIS_URL"):
        yield checks.Error(
            "HITL_REDIS_URL is not set, and only `up` starts a Redis of its own.",
            hint="Set it to redis://:password@host:6379/0 for every web process and worker.",
            id="hitl.E004",
        )


def _keys() -> Iterator[checks.CheckMessage]:
    for name, file in (("HITL_SECRET_KEY", "secret.key"), ("HITL_AUDIT_KEY", "audit.key")):
        if not env.text(name):
            path = settings.HITL_DATA_DIR / file
            value = f"the content of {path}" if path.exists() else "one key. `openssl rand -hex 32` makes one"
            yield checks.Warning(
                f"{name} is not set, so each machine or container makes a key that the others lack.",
                hint=f"Set it everywhere to {value}.",
                id="hitl.W005",
            )
    signing_key = settings.HITL_AUDIT_KEYS[0]
    if len(signing_key) < env.SHORTEST_KEY or signing_key == settings.SECRET_KEY:
        yield checks.Warning(
            f"HITL_AUDIT_KEY has under {env.SHORTEST_KEY} characters, or is the same as HITL_SECRET_KEY.",
            hint="Put a new key before it, with a comma between: the old one still verifies old events."
            " `openssl rand -hex 32` makes one.",
            id="hitl.W006",
        )


def _data_key() -> Iterator[checks.CheckMessage]:
    if not settings.HITL_DATA_KEYS:
        yield checks.Error(
            "HITL_DATA_KEY is not set, and a deployment does not start without it.",
            hint="`hitl-console encrypt --check` says whether the database needs a key already. If not,"
            " make one with `openssl rand -hex 32`, set it everywhere and run `hitl-console encrypt`.",
            id="hitl.E007",
        )
    elif file := settings.HITL_DATA_KEY_FILE:
        yield checks.Warning(
            "HITL_DATA_KEY is not set, so only processes with this data folder can read what is stored.",
            hint=f"Set it everywhere to the keys in {file}, with commas between them.",
            id="hitl.W008",
        )


def _second_admin() -> Iterator[checks.CheckMessage]:
    """Only with the setting, as the other checks need no database."""
    if not settings.HITL_SECOND_ADMIN:
        return
    from hitl_console.accounts import users  # Models cannot be imported while the apps load.

    try:
        count = len(users.active_admins())
        problem = f"there is {'only one' if count else 'none'}" if count < 2 else ""
    except DatabaseError:
        problem = "the database could not be asked who the admins are"
    if problem:
        yield checks.Warning(
            f"HITL_SECOND_ADMIN takes two admins to approve a change, but {problem}.",
            hint="Run `hitl-console migrate`, then `hitl-console user add NAME --role admin` for each.",
            id="hitl.W009",
        )
