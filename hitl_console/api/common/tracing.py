"""The headers of W3C Trace Context, in which a caller names its span."""

from ninja import Field, Schema


class CallersTrace(Schema):
    traceparent: str = Field(
        "", description="With tracing on, spans go under this one. Ignored if malformed."
    )
    tracestate: str = Field("", description="Kept with the spans of that trace.")
