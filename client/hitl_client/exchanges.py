"""What the clients' methods do with an approval, from Python values to the console and back."""

import asyncio
import inspect
import json
import logging
import math
import secrets
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

from ._functions.approved import holding_secrets, restored
from ._functions.stricter import Judge, NeedsMore, check_edit
from ._functions.values import as_json, described, json_form
from ._shared.options import check_options, check_who_decides, listed
from .api import Api, remark_on, require_usable
from .connection import Exchange, Json
from .errors import ConsoleError, TimedOut, Unreachable, Withdrawn
from .shapes import Approval, Options, Status, Ticket

logger = logging.getLogger(__name__)
# The ways in which a caller stops waiting. Without a key it cannot come back, so its request is withdrawn.
GIVING_UP = (TimedOut, KeyboardInterrupt, SystemExit, asyncio.CancelledError)
GAVE_UP = "The caller stopped waiting."
_PAUSED_SECONDS = 2
_TRANSCRIPT_MESSAGES, _MESSAGE_CHARACTERS, _TRANSCRIPT_CHARACTERS = 200, 20_000, 100_000


class Exchanges:
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        self.api = Api(url, token, patience)

    def require(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        deadline: float,
        options: Mapping[str, Any],
        judge: Judge | None = None,
    ) -> Exchange[Approval]:
        ticket = yield from self.ask(tool, arguments, options, deadline)
        try:
            return (yield from self.wait(ticket, deadline, judge))
        except (*GIVING_UP, Unreachable) as error:
            if options.get("key") is None:
                yield from self.api.abandon(ticket.id, why_given_up(error))
            raise

    def ask(
        self, tool: str, arguments: Mapping[str, Any], options: Mapping[str, Any], deadline: float = math.inf
    ) -> Exchange[Ticket]:
        check_options(options, Options)
        check_who_decides(options)
        body, key = body_and_key(options)
        sent = as_json(arguments)
        made = yield from self.api.create({**body, "tool": tool, "arguments": sent}, key, deadline)
        url, redacts = self.api.page_of(made["id"]), bool(body.get("redact"))
        return Ticket(made["id"], url, json.dumps(sent), redacts, holding_secrets(arguments, sent))

    def status(self, request: Ticket | str) -> Exchange[Status]:
        found = yield from self.api.read(_id_of(request))
        return Status(
            id=found["id"],
            url=self.api.page_of(found["id"]),
            status=found["status"],
            arguments=found["arguments"],
            edited=found["original_arguments"] is not None,
            feedback=found["feedback"],
            answer=found["answer"],
            execution=found["execution"]["status"],
            result=found["execution"]["result"],
            stages=found.get("stages", []),
        )

    def wait(self, ticket: Ticket, deadline: float, judge: Judge | None = None) -> Exchange[Approval]:
        request = yield from self.api.await_decision(ticket.id, deadline)
        if request["status"] == "pending":
            raise TimedOut("Nobody decided in time, so the call was not run.", "timed_out", ticket.id)
        try:
            if judge:
                check_edit(request, lambda: restored(ticket, request), judge)
            require_usable(request)
            arguments = restored(ticket, request)
        except Withdrawn as error:
            if (request["status"], request["execution"]["status"]) == ("approved", "not_started"):
                yield from self.withdraw(ticket, error.reason if isinstance(error, NeedsMore) else str(error))
            raise
        yield from self._start_once_resumed(ticket, deadline)
        edited = request["original_arguments"] is not None
        return Approval(ticket, arguments, edited, request["feedback"], remark_on(request))

    def _start_once_resumed(self, ticket: Ticket, deadline: float) -> Exchange[None]:
        """While an admin has the agent paused, its approval is kept."""
        while True:
            try:
                return (yield from self.api.start(ticket.id))
            except ConsoleError as error:
                if error.code != "agent_paused":
                    raise
                if time.monotonic() >= deadline:
                    raise TimedOut(
                        f"The call was not run. {error.__cause__}", error.code, ticket.id
                    ) from None
            yield max(0, min(_PAUSED_SECONDS, deadline - time.monotonic()))

    def finish(self, approval: Approval, result: Any, failed: bool) -> Exchange[None]:
        if inspect.iscoroutine(result):
            raise TypeError("The result is a coroutine, so the action has not run. Await it first.")
        yield from self.api.finish(approval.ticket.id, described(result, approval.ticket), failed)

    def withdraw(self, request: Ticket | str, reason: str) -> Exchange[None]:
        return self.api.withdraw(_id_of(request), reason)

    def record(self, approval: Approval, result: Any, failed: bool) -> Exchange[None]:
        """The action has run: a report that fails must not hide its outcome from the caller."""
        try:
            yield from self.finish(approval, result, failed)
        except ConsoleError as error:
            log_unrecorded(approval, error)

    def record_skipped(self, approval: Approval, reason: str) -> Exchange[None]:
        try:
            yield from self.api.skip(approval.ticket.id, reason)
        except ConsoleError as error:
            log_unrecorded(approval, error)


def why_given_up(error: BaseException) -> str:
    """For the people who decide the request, or already have."""
    if isinstance(error, TimedOut):
        how = "its time ran out" + " while its agent was paused" * (error.code == "agent_paused")
    elif isinstance(error, Unreachable):
        how = "the console did not answer"
    else:
        how = "it exited" if isinstance(error, SystemExit) else "it was interrupted"
    return f"The caller stopped waiting: {how}."


def body_and_key(options: Mapping[str, Any]) -> tuple[Json, object]:
    """The options as the fields of a new request, and its idempotency key."""
    body = {name: value for name, value in options.items() if value is not None}
    key = body.pop("key", secrets.token_urlsafe())
    if key == "":
        raise ValueError("An empty `key` would join unrelated calls. Name the action, or leave it out.")
    for name in ("expires_in", "use_within"):
        if isinstance(body.get(name), timedelta):
            body[name] = body[name].total_seconds()
    for name in ("redact", "editable", "left_out"):
        if not isinstance(body.get(name, True), bool):
            body[name] = sorted(listed(body[name]))
    # An empty list is left out, so that a call with it and one without can share a key.
    if (evidence := _evidence_as_json(body.pop("evidence", []))) != []:
        body["evidence"] = evidence
    if "transcript" in body:
        body["transcript"] = list(_latest(list(body["transcript"]), bool(body.get("redact"))))[::-1]
    return {**body, "context": as_json(body.get("context", {}))}, key


def log_unrecorded(approval: Approval, cause: object) -> None:
    logger.error("The result of %s was not recorded: %s", approval.ticket.url, cause)


def _evidence_as_json(evidence: Any) -> Any:
    try:
        return json_form(evidence)
    except (TypeError, ValueError) as error:
        raise TypeError(f"`evidence` cannot be sent as JSON: {error}. An image's data is base64.") from None


def _id_of(request: Ticket | str) -> str:
    return str(UUID(request.id if isinstance(request, Ticket) else str(request).strip()))


def _latest(transcript: list[Any], redacts: bool) -> Iterator[Json]:
    """The messages that fit the console's limits, newest first. A long conversation must not stop a call."""
    room = _TRANSCRIPT_CHARACTERS
    for count, message in enumerate(reversed(transcript), 1):
        if not (isinstance(message, Mapping) and isinstance(text := message.get("text"), str)):
            raise TypeError('Each message of a `transcript` looks like {"role": "user", "text": "Hello"}.')
        if len(text) > _MESSAGE_CHARACTERS:
            # A cut could split a redacted value, and the console would not recognise the half.
            kept = "" if redacts else text[:_MESSAGE_CHARACTERS]
            text = f"{kept}\n[{len(text) - len(kept):,} characters were not sent]".lstrip()
        room -= len(text)
        if room < 0 or (count == _TRANSCRIPT_MESSAGES and count < len(transcript)):
            yield {"role": "note", "text": f"Earlier messages not sent: {len(transcript) - count + 1:,}"}
            return
        yield {**message, "text": text}
