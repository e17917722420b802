"""What the gateway asks of the console for a tool call, and tells it."""

import json
import logging
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import httpx

from ...api import Api, canonical, remark_on, shortened
from ...connection import Exchange, Json, after
from ...errors import ConsoleError, NotApproved
from ...transport import LIMITS, carry_out
from ..headlines import headline
from . import messages, threads
from .tools import risk_fields

logger = logging.getLogger(__name__)
# How long to try a console that does not answer, whatever is left of the hold.
_PATIENCE_SECONDS = 5
_T = TypeVar("_T")


class Call:
    """A `tools/call` from the client, as `line` and as parsed."""

    def __init__(self, line: bytes, message: Json) -> None:
        self.line, self.message = line, message
        self.key = messages.key_of(message["id"])
        self.tool: str = message["params"]["name"]
        self.arguments: Json = message["params"].get("arguments") or {}
        self.identity = canonical([self.tool, self.arguments])


@dataclass(frozen=True)
class Action:
    """An approval, and the claim with which one call uses it up."""

    request_id: str
    claim: str
    identity: str
    # None if nobody edited them.
    arguments: Json | None
    remark: str

    @classmethod
    def of(cls, request: Json, claim: str, identity: str) -> "Action":
        edited = None if request["original_arguments"] is None else request["arguments"]
        return cls(request["id"], claim, identity, edited, remark_on(request))

    def line_for(self, call: Call) -> bytes:
        if self.arguments is None:
            return call.line
        return messages.line_of(
            {**call.message, "params": {**call.message["params"], "arguments": self.arguments}}
        )


class Approvals:
    def __init__(self, api: Api, name: str, command: list[str], team: str | None, use_within: float) -> None:
        self._api, self._http = api, httpx.Client(limits=LIMITS)
        self.errands = threads.Errands()
        # Two servers under one name must not share approvals, nor must two teams. A digest, as a command can
        # hold a password.
        server = sha256(ascii([str(Path.cwd()), command, *filter(None, [team])]).encode()).hexdigest()[:12]
        self._fixed = {"tool": name, "context": {"server": server}, "rejoin": True, "use_within": use_within}
        self._fixed |= {"team": team} if team else {}

    def page_of(self, request: Json) -> str:
        return self._api.page_of(request["id"])

    def ask(self, call: Call, definition: Json | None, key: str) -> Json:
        body = self._fixed | {"activity": call.tool, "arguments": call.arguments} | risk_fields(definition)
        schema = messages.part(definition, "inputSchema")
        required = schema.get("required")
        body["summary"] = headline(call.tool, call.arguments, required if isinstance(required, list) else ())
        if schema:
            try:
                return self._create({**body, "schema": schema}, key)
            except ConsoleError as error:
                if "schema" not in error._fields:
                    raise
                logger.warning("%s is edited without its schema. %s", call.tool, error)
        return self._create(body, key)

    def await_decision(self, request: Json, deadline: float) -> Json:
        return self._run(self._api.await_decision(request["id"], deadline))

    def start(self, action: Action, deadline: float) -> None:
        """Raises if the call must not run. A slow console gets all the time that the caller has."""
        try:
            self._run(
                self._api.start_as(action.claim, action.request_id, max(deadline, after(_PATIENCE_SECONDS)))
            )
        except NotApproved as refusal:
            if refusal.code == "agent_paused":
                # The model is refused, and so has no cause to come back for this approval.
                self.withdraw(action.request_id, str(refusal))
            raise

    def give_back(self, action: Action, reason: str) -> None:
        self._tell(self._api.release(action.claim, action.request_id, reason), action)

    def withdraw(self, request_id: str, reason: str) -> None:
        self._run(self._api.abandon(request_id, reason))

    def skip(self, action: Action, reason: str) -> None:
        self._tell(self._api.skip(action.request_id, reason), action)

    def report(self, action: Action, text: str, failed: bool) -> None:
        self._tell(self._api.finish(action.request_id, shortened(text), failed), action)

    def _tell(self, exchange: Exchange[None], action: Action) -> None:
        def tell() -> None:
            try:
                self._run(exchange)
            except ConsoleError as error:
                page = self._api.page_of(action.request_id)
                logger.error("The result of %s was not recorded: %s", page, error)

        self.errands.start(tell)

    def _create(self, body: Json, key: str) -> Json:
        # A key takes one body, and the same call can differ in its tool's definition, or say 1.0 for 1.
        return self._run(
            self._api.create(body, f"{key} {json.dumps(body, sort_keys=True)}", after(_PATIENCE_SECONDS))
        )

    def _run(self, exchange: Exchange[_T]) -> _T:
        return carry_out(exchange, self._http)
