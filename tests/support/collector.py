"""A receiver of OTLP over HTTP on loopback. It decodes with OpenTelemetry's own message definitions."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from tests.support.waiting import wait_until


@dataclass
class Received:
    name: str
    trace_id: str
    id: str
    parent_id: str
    state: str
    kind: str
    start: int
    seconds: float
    has_failed: bool
    message: str
    attributes: dict
    events: dict
    resource: dict

    def __getitem__(self, name):
        return self.attributes[name]


def _value(value):
    kind = value.WhichOneof("value")
    return list(map(_value, value.array_value.values)) if kind == "array_value" else getattr(value, kind)


def _attributes(owner):
    return {each.key: _value(each.value) for each in owner.attributes}


def _received(span, resource):
    return Received(
        span.name,
        *(each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id)),
        span.trace_state,
        trace_pb2.Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
        span.start_time_unix_nano,
        (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
        span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        span.status.message,
        _attributes(span),
        {event.name: _attributes(event) for event in span.events},
        _attributes(resource),
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.headers.append(self.headers)
        if self.server.hangs:
            self.server.closing.wait()
            return
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.raw += body
        self.server.spans += [
            _received(span, group.resource)
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scoped in group.scope_spans
            for span in scoped.spans
        ]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans, self.headers, self.raw = [], [], b""
        self.hangs, self.closing = False, threading.Event()
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "20",
        }

    def named(self, start):
        return sorted((span for span in self.spans if span.name.startswith(start)), key=lambda s: s.start)

    def wait_for(self, start, count=1):
        return wait_until(lambda: found if len(found := self.named(start)) >= count else None)


@contextmanager
def collecting():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def outline(spans):
    """Their names in order of time, each indented under its parent. They must be of one trace."""
    assert len({span.trace_id for span in spans}) == 1
    ids = {span.id for span in spans}
    assert len(ids) == len(spans), "A span was sent twice."

    def lines(span, depth):
        outcome = span.attributes.get("hitl.request.outcome")
        yield "  " * depth + span.name + (f": {outcome}" if outcome else "")
        for child in in_order:
            if child.parent_id == span.id:
                yield from lines(child, depth + 1)

    in_order = sorted(spans, key=lambda span: span.start)
    return [line for span in in_order if span.parent_id not in ids for line in lines(span, 0)]
