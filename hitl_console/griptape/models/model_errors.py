"""What a provider's error says, read the same way for every SDK and without importing any."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.utils.http import parse_http_date_safe

from hitl_console.base import clock

LONGEST_WAIT = timedelta(hours=1)


@dataclass(frozen=True)
class ProviderError:
    status: int | None
    # The provider's own name for the error, such as `insufficient_quota`.
    code: str
    retry_after: timedelta | None
    # An error in the middle of a stream may have only the body's message as its text.
    body: str


def read_error(error: BaseException) -> ProviderError:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        metadata = response.get("ResponseMetadata", {})
        statuses, headers = [metadata.get("HTTPStatusCode")], metadata.get("HTTPHeaders")
        codes = [response.get("Error", {}).get("Code")]
    else:
        codes = [getattr(error, name, None) for name in ("code", "type", "status")]
        statuses = [getattr(error, "status_code", None), *codes, getattr(response, "status_code", None)]
        headers = getattr(response, "headers", None) or getattr(error, "headers", None)
    return ProviderError(
        # An error in the middle of a stream comes with the stream's 200.
        status=next((status for status in statuses if isinstance(status, int) and status >= 400), None),
        code=next((code for code in codes if isinstance(code, str) and code.isidentifier()), ""),
        retry_after=_retry_after(headers if isinstance(headers, Mapping) else {}, str(error)),
        body=str(getattr(error, "body", "")),
    )


def _retry_after(headers: Mapping[str, Any], text: str) -> timedelta | None:
    headers = {name.lower(): value for name, value in headers.items()}
    in_body = re.search(r"retryDelay\W+([\d.]+)s", text)  # Gemini sends no header.
    for seconds in (
        _number(headers.get("retry-after-ms")) / 1000,
        _number(headers.get("retry-after")),
        (parse_http_date_safe(headers.get("retry-after", "")) or 0) - clock.now().timestamp(),
        _number(in_body and in_body[1]),
    ):
        if seconds > 0:
            return timedelta(seconds=min(seconds, LONGEST_WAIT.total_seconds()))
    return None


def _number(text: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(text)
    return math.nan
