"""The hook's calls to the console. This loads httpx, so it is imported only when there is a call to make."""

import logging
import math
import os
import secrets
import ssl
from contextlib import suppress

import httpx

from ...api import Api, remark_on, require_usable, shortened
from ...connection import after
from ...errors import ConsoleError
from ...transport import carry_out
from . import diffs, display, state
from .events import Event, HookError, storable
from .hosts import Host, Json

# How long an outage may delay a new call or a result. A request that waits rides out longer ones.
_PATIENCE_SECONDS = 3
# A hook that is killed cannot withdraw its request, which then expires this long after the deadline.
_EXPIRY_MARGIN_SECONDS = 5
# Nor can it give up an approval. A living hook uses one at once, so this leaves time only for an outage.
_USE_WITHIN_SECONDS = 120
_REASON_CHARACTERS = 2000


class Approval:
    """The request for one call."""

    def __init__(self, host: Host, event: Event, timeout: float) -> None:
        self._host, self._event = host, event
        self._api, self._http = _connect()
        # Never the host's id for the call: if that came twice, one approval must not serve both.
        self._key = secrets.token_urlsafe()
        self.request_id = ""
        self._is_wrapped = not isinstance(event.input, dict)
        arguments = {"input": event.input} if self._is_wrapped else event.input
        self._body = {
            "agent": host.name,
            "tool": event.tool,
            "arguments": arguments,
            "context": {"session": event.session} | ({"cwd": event.cwd} if event.cwd else {}),
            "expires_in": math.ceil(timeout) + _EXPIRY_MARGIN_SECONDS,
            "use_within": _USE_WITHIN_SECONDS,
            **display.fields_for(event.tool, arguments, event.cwd),
        }

    def obtain(self) -> Json:
        """Ask, wait, and use the approval up. Gives the reply that lets the call run, or raises."""
        request = self._create(after(_PATIENCE_SECONDS))
        if request["status"] == "pending":
            request = carry_out(self._api.await_decision(self.request_id, math.inf), self._http)
        require_usable(request)
        remark, edited = remark_on(request), None
        if request["original_arguments"] is not None:
            edited = request["arguments"]["input"] if self._is_wrapped else request["arguments"]
        state.keep(self._event, state.Started(self.request_id, remark))
        carry_out(self._api.start(self.request_id), self._http)
        return self._host.allow(edited, remark)

    def withdraw(self, reason: str) -> None:
        """The call is blocked: see to it that the console says so, however far `obtain` has come."""
        reason = storable(reason)[:_REASON_CHARACTERS]
        with suppress(Exception):
            state.take(self._event)
        with suppress(Exception):
            if not self.request_id:
                # The request may have been made, with its reply still on the way. The key finds it.
                self._create(deadline=0)
            try:
                carry_out(self._api.withdraw(self.request_id, reason, deadline=0), self._http)
            except ConsoleError as error:
                if error.code == "already_started":
                    carry_out(self._api.finish(self.request_id, reason, True, deadline=0), self._http)

    def _create(self, deadline: float) -> Json:
        try:
            request = carry_out(self._api.create(self._body, self._key, deadline), self._http)
        except ConsoleError as error:
            is_too_large = "evidence" in error._fields or error.code == "body_too_large"
            if not (is_too_large and (evidence := self._body.pop("evidence", None))):
                raise
            self._body["preview"] = diffs.as_preview(evidence)
            return self._create(deadline)
        self.request_id = request["id"]
        return request


def report_result(request_id: str, text: str, failed: bool) -> None:
    api, http = _connect()
    carry_out(api.finish(request_id, shortened(text), failed, after(_PATIENCE_SECONDS)), http)


def _connect() -> tuple[Api, httpx.Client]:
    if not os.environ.get("HITL_TOKEN", "").strip():
        raise HookError("HITL_TOKEN is not set where the coding agent runs.")
    # A host may show standard error to the model, and the hook's answer already names any trouble.
    logging.disable()
    api = Api(None, None, patience=math.inf)
    # Loading certificates takes tens of milliseconds. Plain HTTP gets a context that trusts none.
    is_secure = api.url.startswith("https://")
    tls = httpx.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return api, httpx.Client(verify=tls)
