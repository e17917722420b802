"""The one source of time, so that the test kit can let days pass."""

from datetime import UTC, datetime, timedelta

offset = timedelta()


def now() -> datetime:
    return datetime.now(UTC) + offset
