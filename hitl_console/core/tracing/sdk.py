"""Making OpenTelemetry's spans from ours."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from secrets import randbits
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from hitl_console.base.context import setting
from hitl_console.base.secrecy import Secrets
from hitl_console.base.values import storable
from hitl_console.core.tracing import export
from hitl_console.core.tracing.spans import CONTENT, Span

_beginning: ContextVar[Span] = ContextVar("hitl_span")


class _StoredIds(IdGenerator):
    def generate_span_id(self) -> int:
        return int(_beginning.get().id, 16)

    def generate_trace_id(self) -> int:
        return int(_beginning.get().trace_id, 16)


class Sender:
    def __init__(self, *, has_content: bool) -> None:
        self.has_content = has_content
        own = version("hitl-console")
        named = Resource.create({SERVICE_NAME: "hitl-console"})
        options: dict[str, Any] = {
            "resource": named.merge(OTELResourceDetector().detect()),
            "shutdown_on_exit": False,
            # Half of a secret would not be recognised, so `export` cuts a value after masking it.
            "span_limits": SpanLimits(
                max_attribute_length=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET
            ),
        }
        # The one that the variables choose decides for a whole trace. All below follows that decision.
        self._sampler = TracerProvider(**options).sampler
        self._for_agents = TracerProvider(sampling.ParentBased(self._sampler), **options)
        ours = TracerProvider(sampling.ALWAYS_ON, id_generator=_StoredIds(), **options)
        self._export = export.Export(has_content=has_content)
        for provider in (ours, self._for_agents):
            provider.add_span_processor(self._export)
        self._tracer = ours.get_tracer(export.OWN_SCOPE, own)

    def serve_agents(self) -> None:
        """Send the spans of agents' code too, unless that has set up a provider of its own."""
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self._for_agents)

    def first_span(self, headers: Mapping[str, str]) -> Span:
        """Under the caller's `traceparent`. With none that is valid, it begins a trace."""
        given = TraceContextTextMapPropagator().extract(headers)
        caller = trace.get_current_span(given).get_span_context()
        trace_id = caller.trace_id or randbits(128)
        return Span(
            trace.format_trace_id(trace_id),
            trace.format_span_id(caller.span_id) if caller.is_valid else "",
            self._sampler.should_sample(given, trace_id, "").decision.is_sampled(),
            caller.trace_state.to_header(),
        )

    def begin(self, span: Span) -> trace.Span:
        is_chat = span.attributes.get("gen_ai.operation.name") == "chat"
        with setting(_beginning, span):
            return self._tracer.start_span(
                storable(span.name),
                _context_of(span, span.parent_id) if span.parent_id else context.Context(),
                trace.SpanKind.CLIENT if is_chat else trace.SpanKind.INTERNAL,
                start_time=span.started_at,
            )

    def end(self, begun: trace.Span, span: Span, ended_at: int | None = None) -> None:
        # Two hosts may have read the two times.
        ended_at = max(ended_at or time.time_ns(), span.started_at)
        exception = {}
        for name, value in span.attributes.items():
            if name.startswith("exception."):
                exception[name] = value
            elif self.has_content or not name.startswith(CONTENT):
                begun.set_attribute(name, _as_json(value) if isinstance(value, dict | list) else value)
        if kind := span.attributes.get("error.type"):
            begun.set_status(trace.StatusCode.ERROR, exception.get("exception.message"))
            begun.add_event("exception", {"exception.type": kind, **exception}, ended_at)
        begun.end(ended_at)

    def send(self, span: Span, ended_at: int) -> None:
        self.end(self.begin(span), span, ended_at)

    def inside(self, begun: trace.Span) -> AbstractContextManager[object]:
        return trace.use_span(begun, record_exception=False, set_status_on_exception=False)

    @contextmanager
    def in_attempt(self, run_span: Span, secrets: Callable[[], Secrets]) -> Iterator[export.Pending]:
        token = context.attach(_context_of(run_span, run_span.id))
        try:
            with self._export.for_attempt(secrets) as pending:
                yield pending
        finally:
            context.detach(token)

    def close(self) -> None:
        self._export.shutdown()


def _as_json(value: Any) -> str:
    """A driver may put any object in a call's arguments."""
    return json.dumps(value, default=str, skipkeys=True)


def _context_of(span: Span, span_id: str) -> context.Context:
    flags, state = trace.TraceFlags(int(span.is_sampled)), trace.TraceState.from_header([span.state])
    ids = trace.SpanContext(int(span.trace_id, 16), int(span_id, 16), False, flags, state)
    return trace.set_span_in_context(trace.NonRecordingSpan(ids), context.Context())
