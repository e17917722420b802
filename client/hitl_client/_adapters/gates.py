"""The life of a gated tool call, whatever the framework: ask, pause, use the approval, report."""

import json
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any

from .._functions.gate import Gate
from .._functions.stricter import Judge, lacking
from .._functions.values import as_json, default_as_json
from ..api import canonical, remark_on, same
from ..connection import Exchange, Json, after
from ..errors import AlreadyUsed, ConsoleError, NotApproved
from ..exchanges import GAVE_UP, GIVING_UP, Exchanges
from ..shapes import Approval, Ticket

# Under this name, a pause lists its requests in the framework's saved state.
FIELD = "hitl_requests"
MOVED_ON = "Its run ended or went on without making the call."
_NOT_OPTIONS = {"key", "ignore", "on_refusal"}


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: Json
    schema: Json | None
    transcript: Iterable[tuple[str, str]]
    call_id: str | None
    # Models reuse call ids, so a key also needs these two. Without a conversation, there is no key.
    conversation: str | None = None
    turn: str | None = None

    @property
    def digest(self) -> str:
        parts = [self.conversation, self.turn, self.call_id, self.tool, as_json(self.arguments)]
        return sha256(canonical(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Asked:
    ticket: Ticket
    digest: str
    pending: bool
    # Why the console took no request for these arguments. The ticket is then empty.
    refusal: str = ""
    # The defaults that were shown for the arguments that the model left out.
    defaults: Json = field(default_factory=dict)
    judge: Judge | None = None
    # Whether a saved pause lists it. Such a request outlives a run that fails, as the pause still resumes.
    is_saved: bool = False


@dataclass(frozen=True)
class Reply:
    """What the model gets in place of running the tool."""

    text: str
    failed: bool = True


class Gates:
    def __init__(self, exchanges: Exchanges, tools: Mapping[str, Mapping[str, Any]], wait: bool) -> None:
        for options in tools.values():
            if unknown := _NOT_OPTIONS & options.keys():
                raise TypeError(f"An adapter has no option {min(unknown)!r}.")
            if options.get("timeout") is not None and not wait:
                raise TypeError("`timeout` needs `wait=True`. To limit a pause, use `expires_in`.")
        self.exchanges, self.wait = exchanges, wait
        # The framework calls the tool, so these only check and evaluate its options.
        self.tools = {
            name: Gate(lambda: None, {"tool": name} | {k: v for k, v in options.items() if k != "optional"})
            for name, options in tools.items()
        }
        self._redacts = any(options.get("redact") for options in tools.values())
        self.required = {name for name, options in tools.items() if not options.get("optional")}

    def require_tools(self, names: Iterable[str]) -> None:
        """A misspelt or outdated name would leave its tool with no gate."""
        if missing := self.required - set(names):
            raise ValueError(
                f"There is no tool {min(missing)!r} to gate. Check its name. "
                "If the agent has that tool only at times, give it the option `optional=True`."
            )

    def ask(self, call: ToolCall, saved: list[Json] | None = None) -> Exchange[Asked | None]:
        """Make or rejoin the call's request. Gives None if it needs none.

        `saved` is what the pause recorded, and None unless the call is being resumed.
        """
        defaults = _defaults_of(call)
        call = replace(call, arguments={**call.arguments, **defaults})
        gate, api, digest = self.tools[call.tool], self.exchanges.api, call.digest
        # By id if possible: after days the options may differ, and the console would refuse the key.
        if known := next((each["id"] for each in saved or () if each["call"] == digest), None):
            sent = json.dumps(as_json(call.arguments))
            ticket = Ticket(known, api.page_of(known), sent, bool(gate.options.get("redact")))
        else:
            options = gate._options_for(call.arguments, anyway=saved is not None)
            if options.pop("when", True) is False:
                return None
            if self._redacts:
                # The conversation may quote a redacted value, and the console masks only this call's own.
                options.setdefault("transcript", None)
            options["left_out"] = list(defaults) or None
            try:
                ticket = yield from self._open(call, _completed(options, call))
            except ConsoleError as error:
                if not {"arguments", "evidence"} & error._fields.keys() and error.code != "body_too_large":
                    raise
                return Asked(Ticket("", "", "{}", False), digest, False, str(error))

        def judge(edited: Json) -> str:
            return lacking(gate._options_for(call.arguments, anyway=True), gate._options_for(edited))

        asked = Asked(ticket, digest, False, defaults=defaults, judge=judge, is_saved=bool(known))
        try:
            if not self.wait:
                return replace(asked, pending=(yield from api.read(ticket.id))["status"] == "pending")
            if (yield from api.await_decision(ticket.id, after(gate.timeout)))["status"] == "pending":
                # The model is told and moves on, so nobody should approve this later.
                yield from api.withdraw(ticket.id, GAVE_UP)
        except (*GIVING_UP, ConsoleError):
            yield from self.drop(unsaved([asked]))
            raise
        return asked

    def _open(self, call: ToolCall, options: Json) -> Exchange[Ticket]:
        """A run that is tried again finds its dropped request under its key, and so takes another key."""
        ask = partial(self.exchanges.ask, self.tools[call.tool].tool, call.arguments)
        options = {"key": secrets.token_urlsafe()} | options
        while True:
            try:
                ticket = yield from ask(options)
                if call.conversation is None or not _was_dropped(
                    (yield from self.exchanges.api.read(ticket.id))
                ):
                    return ticket
            except GIVING_UP:
                # The request may have been made, with its reply still on the way. The key finds it.
                with suppress(ConsoleError):
                    ticket = yield from ask(options, deadline=0)
                    yield from self.drop([ticket.id])
                raise
            options["key"] = f"after {ticket.id}"

    def drop(self, request_ids: Iterable[str]) -> Exchange[None]:
        """Withdraw those that wait or are approved and unused. An outage must not hide how the run ended."""
        api = self.exchanges.api
        for request_id in dict.fromkeys(request_ids):
            with suppress(ConsoleError):
                request = yield from api.read(request_id, deadline=0)
                is_unused = request["execution"]["status"] == "not_started"
                if is_unused and request["status"] in ("pending", "approved"):
                    yield from api.abandon(request_id, MOVED_ON)

    def use(self, asked: Asked) -> Exchange[Approval | Reply]:
        """Use the approval up. Call this only where the tool executes."""
        if asked.refusal:
            return Reply(f"The call was not run, as nobody could review it. {asked.refusal}")
        if asked.pending:
            yield from self.drop([asked.ticket.id])
            return Reply(f"The call was not run: nobody had approved it at {asked.ticket.url}")
        try:
            approval = yield from self.exchanges.wait(asked.ticket, after(None), asked.judge)
        except AlreadyUsed as used:
            if used.status not in ("succeeded", "failed"):
                return Reply(str(used))
            remark = remark_on((yield from self.exchanges.api.read(asked.ticket.id)))
            failed = used.status == "failed"
            text = f"The call failed: {used.result}" if failed else used.result or ""
            return Reply(f"{text}\n\n{remark}" if remark else text, failed)
        except NotApproved as refusal:
            return Reply(str(refusal))
        except GIVING_UP:
            yield from self.drop(unsaved([asked]))
            raise
        # What the model left out and nobody edited stays out.
        given = {
            name: value
            for name, value in approval.arguments.items()
            if name not in asked.defaults or not same(value, asked.defaults[name])
        }
        return replace(approval, arguments=given)


def record_of(requests: Iterable[Asked]) -> Json:
    """What a pause keeps in the framework's state."""
    made = [each for each in requests if not each.refusal]
    return {FIELD: [{"id": each.ticket.id, "url": each.ticket.url, "call": each.digest} for each in made]}


def saved_in(record: object) -> list[Json]:
    """The requests in a record. A pause that is not ours has none."""
    return list(record.get(FIELD, ())) if isinstance(record, Mapping) else []


def ids_of(requests: Iterable[Json]) -> list[str]:
    return [request["id"] for request in requests]


def unsaved(requests: Iterable[Asked | None]) -> list[str]:
    """The ids of those that no saved pause leads back to."""
    return [each.ticket.id for each in requests if each and not (each.is_saved or each.refusal)]


def _was_dropped(request: Json) -> bool:
    return request["status"] == "cancelled" or (
        request["execution"] == {"status": "skipped", "result": MOVED_ON}
    )


def _defaults_of(call: ToolCall) -> Json:
    """People and rules must see what the tool will fill in."""
    return {
        name: default_as_json(part["default"])
        for name, part in (call.schema or {}).get("properties", {}).items()
        if name not in call.arguments and isinstance(part, dict) and part.get("default") is not None
    }


def _completed(options: Json, call: ToolCall) -> Json:
    own: Json = {"schema": call.schema}
    if "transcript" not in options:
        own["transcript"] = [{"role": role, "text": text} for role, text in call.transcript if text]
    if call.conversation is None:
        return own | options
    context = {"conversation": call.conversation, **(options.get("context") or {})}
    return own | options | {"key": call.digest, "context": context}
