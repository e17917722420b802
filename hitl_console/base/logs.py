"""What a process writes to its log: with the run's id, and with no secret."""

import logging
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache
from typing import Any, TextIO

from wrapt import ObjectProxy

from hitl_console.base.secrecy import Secrets

run_id: ContextVar[str] = ContextVar("run_id", default="")
# A function, since a run learns of more secrets as it goes.
secrets: ContextVar[Callable[[], Secrets]] = ContextVar("secrets", default=Secrets)


class LineFormatter(logging.Formatter):
    """Puts the current run's id on every line, including those of a developer's own tools."""

    def format(self, record: logging.LogRecord) -> str:
        record.run = f" run={run_id.get()}" if run_id.get() else ""
        # For a process that none of our commands started, such as another ASGI server.
        return masked(super().format(record))


class MaskedStream(ObjectProxy):
    """For what is written without `logging`: prints, warnings and the tracebacks of uncaught errors."""

    def write(self, text: str) -> int:
        self.__wrapped__.write(masked(text) if isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))


def masked(text: str) -> str:
    return secrets.get()().for_output.mask(text)


def unmasked(stream: TextIO) -> TextIO:
    return stream.__wrapped__ if isinstance(stream, MaskedStream) else stream


@cache
def mask_output(*, stdout: bool) -> None:
    """Mask all that this process logs from now on. Records are masked when made, so for every handler."""
    make_record = logging.getLogRecordFactory()

    def make_masked_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        return _mask_record(make_record(*args, **kwargs))

    logging.setLogRecordFactory(make_masked_record)
    sys.stderr = sys.stderr and MaskedStream(sys.stderr)
    if stdout:
        sys.stdout = sys.stdout and MaskedStream(sys.stdout)


def _mask_record(record: logging.LogRecord) -> logging.LogRecord:
    """A record with no secret stays as it is, for handlers that read its parts."""
    try:
        message = record.getMessage()
    except Exception:
        # The handler reports this on stderr, which is masked too.
        return record
    if (shown := masked(message)) != message:
        record.msg, record.args = shown, ()
    if isinstance(record.exc_info, tuple):
        traceback = logging.Formatter().formatException(record.exc_info)
        if (shown := masked(traceback)) != traceback:
            record.exc_info, record.exc_text = None, shown
    return record
