import errno
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError, OperationalError, connections

from hitl_console.audit import keys
from hitl_console.base import db, storage, versions
from hitl_console.base.encryption import Unreadable
from hitl_console.base.errors import Problem
from hitl_console.core import restores


def require_tables() -> None:
    applied = versions.applied_migrations()
    if not applied:
        raise CommandError(
            "The database is empty. Run `hitl-console migrate` or `up` first, or set HITL_DATA_DIR."
        )
    if versions.own_migrations() - applied:
        raise CommandError("The database is from an older version. Run `hitl-console migrate` first.")


class ConsoleCommand(BaseCommand):
    """Reports a mistake as one message, never as a traceback."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }
    # Called in this order before the command. Each may refuse it.
    preparations: Sequence[Callable[[], object]] = (require_tables, keys.require, restores.notice)

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            _require_server()
            versions.refuse_newer()
            for prepare in self.preparations:
                prepare()
            return super().execute(*args, **options)
        except Problem as problem:
            raise CommandError(problem.message) from None
        except (ImproperlyConfigured, Unreadable) as error:
            raise CommandError(str(error)) from None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise CommandError("The disk is full. Free some space, and try again.") from None
        except DatabaseError as error:
            if fault := storage.fault_behind(error):
                raise CommandError(storage.MESSAGES[fault]) from None
            if not isinstance(error, OperationalError):
                raise
            cause = str(error).strip().splitlines()[0]
            raise CommandError(f"Cannot use the database: {cause}. Check HITL_DATABASE_URL.") from None


def _require_server() -> None:
    """Without the pool, which would hide the cause behind ten seconds of retries."""
    if db.connection().vendor != "sqlite":
        connections[db.alias_for_leases()].ensure_connection()
        connections[db.alias_for_leases()].close()


def comma_separated(values: list[str]) -> list[str]:
    """A flag that repeats also takes a list, as people type it."""
    return [word for value in values for word in value.split(",") if word.strip()]


def moment(text: str) -> datetime:
    try:
        given = datetime.fromisoformat(text.strip())
        return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not like 2026-01-31 or 2026-01-31T09:00+01:00") from None
