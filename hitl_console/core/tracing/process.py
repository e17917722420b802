"""Whether this process sends spans. Web processes and workers can; commands and the test kit never do."""

import logging
from typing import TYPE_CHECKING

from hitl_console.base import environment

if TYPE_CHECKING:
    from hitl_console.core.tracing.sdk import Sender

logger = logging.getLogger(__name__)

sender: "Sender | None" = None


def start() -> "Sender | None":
    """A fault is only logged: a platform may set these variables for every program that it runs."""
    global sender
    if sender or not _is_asked_for():
        return sender
    content = environment.text("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower()
    try:
        _check_destination()
        from hitl_console.core.tracing.sdk import Sender

        sender = Sender(has_content=content in ("true", "span_only", "span_and_event"))
    except ImportError as error:
        logger.warning(
            "No traces are sent: the OTEL_* variables ask for them, but a package is missing (%s). "
            "Install the `otel` extra: hitl-console[otel], or `uv run --extra otel ...` in a clone.",
            error,
        )
    except (ValueError, OSError) as error:
        logger.warning("No traces are sent. Check the OTEL_* variables: %s", error)
    else:
        logger.info("Sending traces, %s content.", "with masked" if sender.has_content else "without")
    return sender


def stop() -> None:
    """Send what is left, unless the collector does not answer."""
    global sender
    if stopping := sender:
        sender = None
        stopping.close()


def _is_asked_for() -> bool:
    if environment.text("OTEL_SDK_DISABLED").lower() == "true":
        return False
    exporters = environment.words("OTEL_TRACES_EXPORTER", "otlp" if _otlp("ENDPOINT") else "none")
    return "none" not in map(str.lower, exporters)


def _check_destination() -> None:
    if "otlp" not in map(str.lower, environment.words("OTEL_TRACES_EXPORTER", "otlp")):
        raise ValueError("OTEL_TRACES_EXPORTER must be otlp or none.")
    if _otlp("PROTOCOL").lower() not in ("", "http/protobuf"):
        raise ValueError("the protocol must be http/protobuf, which collectors usually take on port 4318.")
    if (endpoint := _otlp("ENDPOINT")) and not endpoint.startswith(("http://", "https://")):
        raise ValueError("the endpoint must start with http:// or https://.")


def _otlp(option: str) -> str:
    for_all = environment.text(f"OTEL_EXPORTER_OTLP_{option}")
    return environment.text(f"OTEL_EXPORTER_OTLP_TRACES_{option}", for_all)
