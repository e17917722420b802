from datetime import UTC
from typing import Any

from django.db import DEFAULT_DB_ALIAS, OperationalError

Statement = tuple[str, list[Any]]


class Reusable(str):
    """A statement's text in which every value is compared with a column, or stored in one."""


class CommitInDoubt(OperationalError):
    """The connection failed during a commit, which may or may not have happened."""


class IgnoresProject:
    """Makes a connection behave the same whatever the settings of a Django project in the same process."""

    alias: str
    force_debug_cursor: bool
    # Also where the project has USE_TZ = False.
    timezone, timezone_name = UTC, "UTC"

    @property
    def queries_logged(self) -> bool:
        """The project's DEBUG would log our queries, which hold redacted values."""
        return self.force_debug_cursor

    def ensure_connection(self: Any) -> None:
        """pytest-django replaces this method to guard the project's databases, and ours is none of those."""
        if self.alias == DEFAULT_DB_ALIAS or self.closed_in_transaction:
            super().ensure_connection()  # type: ignore[misc]
        elif self.connection is None:
            with self.wrap_database_errors:
                self.connect()
