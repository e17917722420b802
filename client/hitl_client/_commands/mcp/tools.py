"""What the server says about its tools: their input schemas and annotations."""

import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ...connection import Json, after
from . import messages

_LISTING_SECONDS = 5
_UNREAD = "The gateway could not read this tool's definition from its server, so the call may be destructive."


def risk_fields(definition: Json | None) -> Json:
    """For the request. Annotations are the server's own claims, so none spares a call its request."""
    hints = messages.part(definition, "annotations")
    reads_only, destroys = hints.get("readOnlyHint"), hints.get("destructiveHint")
    if (
        definition is None
        or not isinstance(definition.get("annotations"), dict | None)
        or not all(isinstance(hint, bool | None) for hint in (reads_only, destroys))
    ):
        return {"risk": "high", "preview": _UNREAD}
    if reads_only or destroys is False:
        return {}
    # By the protocol, a tool that does not say otherwise may be destructive.
    return {"risk": "high"} if destroys else {"needs_named_rule": True}


def listed_in(reply: Json) -> list[Json]:
    listed = messages.part(reply, "result").get("tools")
    return [messages.part(tool) for tool in listed] if isinstance(listed, list) else []


class Tools:
    def __init__(self, send: Callable[[bytes], object]) -> None:
        self._send = send
        # None for a tool that is listed in two ways.
        self._known: dict[str, Json | None] = {}
        self._own_id = f"hitl-{secrets.token_hex(8)}-"
        self._asking = threading.Lock()
        self._replies: queue.SimpleQueue[Json] = queue.SimpleQueue()

    def learn(self, reply: Json) -> None:
        page: dict[str, Json | None] = {}
        for tool in listed_in(reply):
            name = str(tool.get("name"))
            page[name] = tool if page.get(name, tool) == tool else None
        self._known.update(page)

    def forget(self) -> None:
        self._known = {}

    def take_own(self, reply: Json) -> bool:
        """True if this answers one of our own requests, which the client must not see."""
        if is_own := str(reply.get("id")).startswith(self._own_id):
            # Even if it is too late for the call that asked.
            self.learn(reply)
            self._replies.put(reply)
        return is_own

    def definition_for(self, call: Json) -> Json | None:
        """A client may call from a list that it got before we started. Then we ask the server ourselves."""
        name = call["params"]["name"]
        if name not in self._known:
            deadline = after(_LISTING_SECONDS)
            with self._asking, suppress(queue.Empty):
                self._list_until(name, messages.protocol_of(call), deadline)
        return self._known.get(name)

    def _list_until(self, name: str, meta: Json, deadline: float) -> None:
        params: Json = {"_meta": meta} if meta else {}
        cursors: set[str] = set()
        while name not in self._known and time.monotonic() < deadline:
            own_id = self._own_id + secrets.token_hex(4)
            self._send(
                messages.line_of({"jsonrpc": "2.0", "id": own_id, "method": "tools/list", "params": params})
            )
            while (reply := self._replies.get(timeout=max(0, deadline - time.monotonic())))["id"] != own_id:
                pass
            # An empty cursor is still a cursor.
            cursor = messages.part(reply, "result").get("nextCursor")
            if not isinstance(cursor, str) or cursor in cursors:
                return
            cursors.add(cursor)
            params = {**params, "cursor": cursor}
