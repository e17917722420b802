"""The views for /healthz, /readyz and /metrics."""

import threading
from contextlib import closing
from functools import cache

from django.db import DatabaseError, InterfaceError, connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from ninja.errors import AuthenticationError
from prometheus_client.exposition import choose_encoder

from hitl_console import redis_checks
from hitl_console.accounts.models import Role
from hitl_console.api import errors
from hitl_console.api.common.auth import Token
from hitl_console.api.monitoring.metrics import DatabaseCollector
from hitl_console.base import storage, versions
from hitl_console.base.errors import Problem
from hitl_console.core import data_keys

_PROBE_SECONDS = 10


@require_safe
@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """Report that the process is alive. It checks neither the database nor Redis: a restart fixes neither."""
    return JsonResponse({"status": "ok"})


@require_safe
@never_cache
def readiness(request: HttpRequest) -> HttpResponse:
    """Report whether the process can serve requests.

    It is still ready without Redis. Decisions work then, and failing this check would stop all traffic.
    """
    stores = {"database": _database_state_in_time(), "redis": redis_checks.state()}
    if stores["database"] != "ok":
        return JsonResponse({"status": "unavailable", **stores}, status=503)
    return JsonResponse({"status": "ok" if stores["redis"] == "ok" else "degraded", **stores})


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    try:
        if (actor := Token()(request)) is None:
            raise AuthenticationError
        actor.require(Role.AUDITOR, "Reading metrics")
        return HttpResponse(encode(DatabaseCollector()), content_type=content_type)
    except (AuthenticationError, Problem, DatabaseError, InterfaceError) as error:
        return errors.handle_exception(request, error)


def _database_state_in_time() -> str:
    """From another thread, as a query to a frozen server neither fails nor returns."""
    if connection.vendor == "sqlite":
        return _database_state()
    states: list[str] = []

    def check() -> None:
        with closing(connection):
            states.append(_database_state())

    thread = threading.Thread(target=check, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    return states[0] if states else "down"


def _database_state() -> str:
    try:
        if not _latest_migrations() <= MigrationRecorder(connection).applied_migrations().keys():
            return "needs migrate"
        if versions.database_is_newer():
            return "newer version"
        return "missing data key" if data_keys.missing() else storage.current_fault() or "ok"
    except (DatabaseError, InterfaceError) as error:
        return storage.fault_behind(error) or "down"


@cache
def _latest_migrations() -> frozenset[tuple[str, str]]:
    return frozenset(MigrationLoader(None).graph.leaf_nodes())
