import time

import pytest

from hitl_console.core.tracing import process
from hitl_console.core.tracing.spans import Span
from tests.api.conftest import asker, caller, client, decider, line, transport  # noqa: F401
from tests.support.collector import collecting


@pytest.fixture
def collector():
    with collecting() as server:
        yield server


@pytest.fixture
def trace_with(collector, monkeypatch):
    """Turn tracing on in this process, with these further variables."""

    def start(**env):
        process.stop()
        for name, value in (collector.env | env).items():
            monkeypatch.setenv(name, value)
        process.start()

    yield start
    process.stop()


@pytest.fixture
def sent(collector, trace_with):
    """Turns tracing on. `sent()` gives all spans so far, or those whose names start so."""
    trace_with()

    def spans(start=""):
        last = Span("f" * 32, name=f"last {time.time_ns()}")
        process.sender.send(last, time.time_ns())
        collector.wait_for(last.name)
        return [span for span in collector.named(start) if span.trace_id != last.trace_id]

    return spans
