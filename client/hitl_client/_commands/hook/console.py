"""Asking the console about one call."""

import math
import os
import time
from contextlib import suppress

from ...api import remark_on, require_usable
from ...connection import after
from ...errors import ConsoleError, Unreachable
from . import display, events, places, transcripts
from .asking import PATIENCE_SECONDS, ask, withdraw
from .events import Event
from .hosts import Codex, Host, Json
from .link import Link
from .state import OpenCall, Session
from .typed_patches import typed_patch

# A hook that is killed cannot withdraw its request, which then expires this long after the deadline.
_EXPIRY_MARGIN_SECONDS = 5
# Nor can it give up an approval. A living hook uses one at once, so this leaves time only for an outage.
_USE_WITHIN_SECONDS = 120


class Approval:
    """The request for one call."""

    def __init__(self, host: Host, event: Event, timeout: float, team: str) -> None:
        self._typed = typed_patch(event) if isinstance(host, Codex) else None
        event = self._typed.event if self._typed else event
        self._host, self._event, self._link = host, event, Link()
        self._api, self._session = self._link.api, Session(host.name, event.session)
        # Never the host's id for the call: if that came twice, one approval must not serve both.
        self._key = os.urandom(32).hex()
        self.request_id = ""
        arguments = events.as_arguments(event.input)
        context: Json = {"session": event.session} | ({"cwd": event.cwd} if event.cwd else {})
        context |= places.context_for(event.tool, arguments, event.cwd, event.project)
        fields = display.fields_for(event.tool, arguments, event.cwd)
        transcript = event.transcript if isinstance(host, Codex) else ""
        if isinstance(host, Codex) and transcripts.opens_terminal(event):
            context, fields = context | {"terminal": True}, fields | display.TERMINAL
        self._call = OpenCall(
            event.call_id, event.tool, "", event.subagent, transcript, transcripts.size_of(transcript)
        )
        self._call = self._call._replace(is_typed=bool(self._typed))
        self._body = {
            "agent": host.name,
            "tool": event.tool,
            "arguments": arguments,
            "context": context,
            "expires_in": math.ceil(timeout) + _EXPIRY_MARGIN_SECONDS,
            "use_within": _USE_WITHIN_SECONDS,
            "claim": os.urandom(32).hex(),
            **({"team": team} if team else {}),
            **fields,
        }

    def obtain(self) -> Json:
        """Ask, wait, and use the approval up. Gives the reply that lets the call run, or raises."""
        if self._was_allowed_as_typed():
            return self._host.allow(None, "")
        request = self._create(after(PATIENCE_SECONDS))
        call = self._call._replace(request_id=self.request_id)
        # A call that a rule allows is started with its request, which saves a round trip.
        is_started = request["execution"]["status"] == "running"
        if not is_started:
            self._session.keep(call)
            if request["status"] == "pending":
                request = self._link.run(self._api.await_decision(self.request_id, math.inf))
            require_usable(request)
        remark, edited = remark_on(request), None
        if request["original_arguments"] is not None:
            is_wrapped = not isinstance(self._event.input, dict)
            edited = request["arguments"]["input"] if is_wrapped else request["arguments"]
        digest = events.digest_of(call.tool, self._event.input if edited is None else edited)
        if not is_started:
            self._link.run(self._api.start(self.request_id))
        self._session.keep(call._replace(allowed_at=time.time(), digest=digest, remark=remark))
        if self._typed and edited is not None:
            edited = self._typed.as_command(edited)
        return self._host.allow(edited, remark)

    def _was_allowed_as_typed(self) -> bool:
        event = self._event
        if not event.parent_id or event.tool != "apply_patch":
            return False
        for call in self._session.calls():
            if call.is_typed and call.call_id == event.parent_id and call.allowed_at and not call.report:
                if call.digest == events.digest_of(event.tool, event.input):
                    # It passes once.
                    self._session.keep(call._replace(is_typed=False))
                    return True
                withdraw(self._link, call, "The call was not run: another patch came in its place.")
        return False

    def withdraw(self, reason: str) -> None:
        """The call is blocked: see to it that the console says so, however far `obtain` has come."""
        with suppress(Exception):
            # The console would refuse it every time, but an outage is made good when the turn ends.
            try:
                withdraw(self._link, self._open_call(), reason)
            except ConsoleError as error:
                if isinstance(error, Unreachable):
                    raise
            self._session.forget(self._call)

    def _open_call(self) -> OpenCall:
        return self._call._replace(request_id=self.request_id, asking={"key": self._key, "body": self._body})

    def _create(self, deadline: float) -> Json:
        # Codex kills a hook outright when it is interrupted. The turn's end then finds the call here.
        self._session.keep(self._open_call())
        try:
            request = ask(self._link, self._body, self._key, deadline)
        except ConsoleError as error:
            is_too_large = "evidence" in error._fields or error.code == "body_too_large"
            if not (is_too_large and (evidence := self._body.pop("evidence", None))):
                raise
            from .diffs import as_preview

            self._body["preview"] = as_preview(evidence)
            return self._create(deadline)
        self.request_id = request["id"]
        return request
