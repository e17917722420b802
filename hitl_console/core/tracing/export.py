"""The way out for our spans and the agents' own: content is dropped or masked, then sent in batches."""

import json
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanLimits, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import Link, SpanKind, Status, get_current_span

from hitl_console.base.context import setting
from hitl_console.base.secrecy import Secrets
from hitl_console.base.values import dump_json, map_leaves, storable
from hitl_console.core import masking
from hitl_console.core.tracing.spans import CONTENT

OWN_SCOPE = "hitl_console"
_IN_CHAT = "hitl.in_chat"
# Ids, names and counts. A short secret that happens to be part of one must not garble it.
_NEVER_MASKED = (
    *("hitl.run.", "hitl.request.", "gen_ai.conversation.id", "gen_ai.usage."),
    *("gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.tool.name", "gen_ai.request.model"),
)
_TEXT_CHARACTERS = 20_000
_MOST_PENDING = 200
_EXIT_SECONDS = 1.0


class Pending:
    """An attempt's ended spans.

    A later call may redact a value that an earlier prompt holds, and a span cannot be called back. So spans
    with content stay here until the run waits or ends.
    """

    def __init__(self, send: Callable[[ReadableSpan], None], most: int) -> None:
        self._send, self._most = send, most
        self._spans: deque[ReadableSpan] = deque()

    def add(self, span: ReadableSpan) -> None:
        self._spans.append(span)
        self.release(keep=self._most)

    def release(self, keep: int = 0) -> None:
        # Another branch of the run may take the last one.
        with suppress(IndexError):
            while len(self._spans) > keep:
                self._send(self._spans.popleft())

    def close(self) -> None:
        self._most = 0
        self.release()


_pending: ContextVar[Pending | None] = ContextVar("hitl_pending_spans", default=None)


class _Exporter(OTLPSpanExporter):
    unanswered_since: float | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.unanswered_since = self.unanswered_since or time.monotonic()
        if (result := super().export(spans)) is SpanExportResult.SUCCESS:
            self.unanswered_since = None
        return result


class Export(SpanProcessor):
    def __init__(self, *, has_content: bool) -> None:
        self._has_content, self._longest = has_content, SpanLimits().max_span_attribute_length
        self._exporter = _Exporter()
        self._batches = BatchSpanProcessor(self._exporter)
        # By the id of each span that began in an attempt. It may end in a thread that knows of no run.
        self._owners: dict[int, Pending] = {}

    @contextmanager
    def for_attempt(self, secrets: Callable[[], Secrets]) -> Iterator[Pending]:
        pending = Pending(lambda span: self._send(span, secrets()), _MOST_PENDING if self._has_content else 0)
        with setting(_pending, pending):
            try:
                yield pending
            finally:
                pending.close()

    def on_start(self, span: Span, parent_context: Any = None) -> None:
        parent = get_current_span(parent_context)
        if isinstance(parent, Span) and not _is_ours(span) and _is_part_of_chat(parent):
            span.set_attribute(_IN_CHAT, True)
        if pending := _pending.get():
            # Not the span's own id, which a call keeps from one attempt to the next.
            self._owners[key := id(span.context)] = pending
            weakref.finalize(span, self._owners.pop, key, None)

    def on_end(self, span: ReadableSpan) -> None:
        if pending := self._owners.get(id(span.context)):
            pending.add(span)
        else:
            self._send(span, Secrets())

    def shutdown(self) -> None:
        """The SDK would wait half a minute for a collector that hangs."""
        give_up = (self._exporter.unanswered_since or time.monotonic()) + _EXIT_SECONDS
        (sending := threading.Thread(target=self._batches.shutdown, daemon=True)).start()
        sending.join(max(give_up - time.monotonic(), 0))

    def _send(self, span: ReadableSpan, secrets: Secrets) -> None:
        def text(value: object) -> str:
            return storable(masking.scrub_output(str(value), secrets))

        # A model's SDK may trace the call that our span has counted already.
        repeated = ("gen_ai.usage.", "gen_ai.operation.name") if _IN_CHAT in (span.attributes or {}) else ()

        def shown(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
            return {
                name: self._cut(_masked(name, value, secrets))
                for name, value in (attributes or {}).items()
                if (self._has_content or not name.startswith(CONTENT)) and not name.startswith(repeated)
            }

        error = span.status.description if self._has_content else None
        masked = ReadableSpan(
            name=span.name if _is_ours(span) else text(span.name),
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=shown(span.attributes),
            events=[Event(text(each.name), shown(each.attributes), each.timestamp) for each in span.events],
            links=[Link(each.context, shown(each.attributes)) for each in span.links],
            kind=span.kind,
            status=Status(span.status.status_code, error and self._cut(text(error)[:_TEXT_CHARACTERS])),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )
        self._batches.on_end(masked)

    def _cut(self, value: Any) -> Any:
        return map_leaves(value, lambda leaf: leaf[: self._longest] if isinstance(leaf, str) else leaf)


def _is_ours(span: ReadableSpan) -> bool:
    return bool(span.instrumentation_scope and span.instrumentation_scope.name == OWN_SCOPE)


def _is_part_of_chat(span: ReadableSpan) -> bool:
    return _IN_CHAT in (span.attributes or {}) or (_is_ours(span) and span.kind is SpanKind.CLIENT)


def _masked(name: str, value: Any, secrets: Secrets) -> Any:
    def mask(plain: Any) -> Any:
        # Under its name, as one such as `db.password` says that the value is a secret.
        [masked] = masking.scrub_output({name.replace(".", "_"): plain}, secrets).values()
        return map_leaves(masked, _shortened)

    if name.startswith(_NEVER_MASKED):
        return map_leaves(value, _shortened)
    # JSON is masked value by value, so that it stays JSON and its escapes hide nothing.
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return dump_json(mask(json.loads(value)))
    return mask(_plain(value))


def _plain(value: Any) -> Any:
    """An attribute's value, in the types that masking looks into."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _shortened(leaf: Any) -> Any:
    return storable(leaf[:_TEXT_CHARACTERS]) if isinstance(leaf, str) else leaf
