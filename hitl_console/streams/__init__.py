"""A run's public events, as AG-UI over server-sent events. Both the API and the pages answer with them."""

from hitl_console.streams.responses import event_stream

__all__ = ["event_stream"]
