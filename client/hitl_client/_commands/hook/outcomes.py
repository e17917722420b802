"""Telling the console what came of the calls that it allowed, and no more than is known.

Hosts send no result for many calls. So every later event of the session is a chance to close those.
"""

import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from ...api import shortened
from ...connection import after
from ...errors import ConsoleError, Unreachable
from . import events, transcripts
from .asking import PATIENCE_SECONDS, withdraw
from .events import optional, required, storable
from .hosts import Codex, Host, Json
from .link import Link
from .state import OpenCall, Session

_ENDINGS = {
    "stop": "its turn ended",
    "subagentstop": "its subagent ended",
    "interrupt": "it was interrupted",
    "sessionend": "its session ended",
}
# Longer than any call in the foreground, and well before the console would ask people.
_SILENT_SECONDS = 20 * 60


class Outcomes:
    def __init__(self, host: Host, payload: Json) -> None:
        self._host, self._payload, self._kind = host, payload, events.kind_of(payload)
        self._session_id = required(payload, host.session_field)
        self._session = Session(host.name, self._session_id)
        self._calls = self._session.calls()

    @cached_property
    def _link(self) -> Link:
        return Link()

    @property
    def reply(self) -> Json:
        is_result = self._kind in (events.SUCCESS, events.FAILURE)
        own = next(filter(self._is_about, self._calls), None)
        return self._host.after_result(own.remark) if own and is_result else {}

    def settle(self) -> None:
        # All is stored before anything is sent, so that a later event makes up for an outage.
        due = list(filter(None, map(self._brought_up_to_date, self._calls)))
        # A host waits only a moment for a hook once it is interrupted or on its way out.
        deadline = after(0 if self._kind in ("interrupt", "sessionend") else PATIENCE_SECONDS)
        if self._kind == "sessionend":
            body = {"agent": self._host.name, "session": self._session_id}
            with suppress(ConsoleError):
                self._link.run(self._link.api.call("POST", "/end", body, deadline=0, under="/sessions"))
        refusal = None
        for call in due:
            try:
                self._send(call, deadline)
            except Unreachable:
                raise
            except ConsoleError as error:
                # The console would refuse it every time.
                self._session.forget(call)
                refusal = error
        if refusal:
            raise refusal

    def _brought_up_to_date(self, call: OpenCall) -> OpenCall | None:
        """The call, if there is something to do about it."""
        if not call.allowed_at:
            return call if self._ends(call) else None
        report = self._news_of(call) if not call.report or _is_unknown(call.report) else None
        if report:
            report = self._fit_to_send(call, report)
        if report and report != call.report:
            call = call._replace(report=report, is_reported=False)
            self._session.keep(call)
        return call if call.report and (not call.is_reported or self._kind == "sessionend") else None

    def _news_of(self, call: OpenCall) -> Json | None:
        title, written = self._host.title, transcripts.report_on(call)
        if self._is_about(call):
            return self._said_of(call, written)
        if written and (not _is_unknown(written) or not call.report):
            return written
        if call.report:
            return None
        if self._ends(call):
            because = f"{title} had sent no result when {_ENDINGS[self._kind]}."
            return _unknown(f"{because} It may have refused the call, or stopped it midway.")
        if time.time() - call.allowed_at > _SILENT_SECONDS:
            return _unknown(f"{title} went on without sending a result. It may have refused the call.")
        return None

    def _said_of(self, call: OpenCall, written: Json | None) -> Json:
        title, payload = self._host.title, self._payload
        if self._kind == "permissionrequest":
            # Its user may refuse, or walk away, and no event would follow.
            return _unknown(f"{title} asked its own user for permission, and has not said that it ran.")
        if self._kind == "permissiondenied":
            return {"status": "skipped", "result": f"{title} did not run it. {optional(payload, 'reason')}"}
        text, failed = events.result_in(payload)
        ran = {} if payload.get("tool_input") is None else {"arguments": payload["tool_input"]}
        if events.has_only_begun(payload):
            return ran | _unknown(f"It began in the background, and {title} does not say how it ends.")
        if not (isinstance(self._host, Codex) and call.tool == "Bash"):
            return ran | {"status": "failed" if failed else "succeeded", "result": text}
        if written and not _is_unknown(written):
            return written | ran
        return ran | _unknown(f"It ended, but {title} did not say whether it failed. Its output: {text}")

    def _is_about(self, call: OpenCall) -> bool:
        payload = self._payload
        if not call.allowed_at or payload.get("tool_name") != call.tool:
            return False
        if self._kind == "permissionrequest":
            # This event has no id.
            return not call.report and events.digest_of(call.tool, payload.get("tool_input")) == call.digest
        return call.call_id in (payload.get("tool_use_id"), payload.get("parent_tool_use_id"))

    def _ends(self, call: OpenCall) -> bool:
        # A subagent in the background outlasts the main agent's turn.
        is_its_agent = call.subagent == optional(self._payload, "agent_id")
        return self._kind == "sessionend" or (self._kind in _ENDINGS and is_its_agent)

    def _fit_to_send(self, call: OpenCall, report: Json) -> Json:
        """With `arguments` only if they are not the approved ones."""
        fit: Json = {"status": report["status"], "result": shortened(storable(report["result"]))}
        if "arguments" in report and events.digest_of(call.tool, report["arguments"]) != call.digest:
            fit["arguments"] = _storable(events.as_arguments(report["arguments"]))
        elif call.report and "arguments" in call.report:
            fit["arguments"] = call.report["arguments"]
        return fit

    def _send(self, call: OpenCall, deadline: float) -> None:
        if not call.report:
            because = f"The call was not run: {self._host.title} stopped waiting when {_ENDINGS[self._kind]}."
            withdraw(self._link, call, because)
        elif not call.is_reported:
            self._link.run(self._link.api.report(call.request_id, call.report, deadline))
        if call.report and _is_unknown(call.report) and self._kind != "sessionend":
            self._session.keep(call._replace(is_reported=True))
        else:
            self._session.forget(call)


def _unknown(because: str) -> Json:
    return {"status": "unknown", "result": because}


def _is_unknown(report: Json) -> bool:
    return bool(report["status"] == "unknown")


def _storable(value: Any) -> Any:
    """So that no odd character or length can keep the console from hearing of a changed call."""
    if isinstance(value, dict):
        return {storable(name): _storable(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_storable, value))
    return shortened(storable(value)) if isinstance(value, str) else value
