"""Keeping addresses out of the HTTP libraries' logs, which quote paths and replies. Tools keep theirs."""

import logging
from contextvars import ContextVar

is_quiet = ContextVar("is_quiet", default=False)

HTTP_LOGGERS = (
    "httpcore.http11",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.response",
    "urllib3.util.retry",
)
for _name in HTTP_LOGGERS:
    logging.getLogger(_name).addFilter(lambda _: not is_quiet.get())
