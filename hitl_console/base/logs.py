import logging
from contextvars import ContextVar

run_id: ContextVar[str] = ContextVar("run_id", default="")


class RunIdFilter(logging.Filter):
    """Puts the current run's id on every line, including those of a developer's own tools."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.run = f" run={run_id.get()}" if run_id.get() else ""
        return True
