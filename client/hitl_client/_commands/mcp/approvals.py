"""Getting one tool call approved, within the time that its caller waits."""

import json
import logging
import secrets
import threading
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import httpx

from ...api import Api, canonical, remark_on, shortened
from ...connection import Exchange, Json, after
from ...errors import AlreadyUsed, ConsoleError, NotApproved, TimedOut
from ...transport import LIMITS, carry_out
from ..headlines import headline
from . import messages

logger = logging.getLogger(__name__)
# How long to try a console that does not answer, whatever is left of the hold.
_PATIENCE_SECONDS = 5
_T = TypeVar("_T")


@dataclass(eq=False)
class Call:
    """A `tools/call` from the client, as `line` and as parsed."""

    line: bytes
    message: Json
    # Set once its caller no longer waits.
    gone: threading.Event = field(default_factory=threading.Event)
    # True if its caller cancelled it for good, so that nobody need decide it.
    is_unwanted: bool = False
    request_id: str = ""

    @property
    def tool(self) -> str:
        return self.message["params"]["name"]

    @property
    def arguments(self) -> Json:
        return self.message["params"].get("arguments") or {}

    @property
    def identity(self) -> str:
        return canonical([self.tool, self.arguments])


@dataclass(frozen=True)
class Action:
    """An approval that has been used up for one call."""

    request_id: str
    identity: str
    # None if nobody edited them.
    arguments: Json | None
    remark: str

    def line_for(self, call: Call) -> bytes:
        if self.arguments is None:
            return call.line
        return messages.line_of(
            {**call.message, "params": {**call.message["params"], "arguments": self.arguments}}
        )


class Approvals:
    def __init__(self, api: Api, name: str, hold: float, command: list[str]) -> None:
        self._api, self._name, self._hold = api, name, hold
        # Two servers under one name must not share approvals. A digest, as a command can hold a password.
        self._server = sha256(ascii([str(Path.cwd()), command]).encode()).hexdigest()[:12]
        self._http = httpx.Client(limits=LIMITS)
        # The key of each call that has yet to learn its outcome. Unlike `rejoin`, it also finds a request
        # whose approval has lapsed, so that the model is told.
        self._keys: dict[str, str] = {}

    def obtain(self, call: Call, definition: Json, since: float) -> Action | None:
        """None if the caller went away. Raises if the call must not run."""
        deadline = since + self._hold
        while True:
            key = self._keys.setdefault(call.identity, secrets.token_urlsafe())
            request = self._ask(call, definition, key)
            call.request_id = request["id"]
            if request["status"] == "pending" and not call.gone.is_set():
                request = self._run(self._api.await_decision(request["id"], deadline))
            if call.gone.is_set():
                return None
            if request["status"] == "pending":
                raise TimedOut(
                    "This call has not run. It is waiting for a person's approval at "
                    f"{self._api.page_of(request['id'])}\nTell the user, and make the same call again later, "
                    "with the same arguments. It then runs if it was approved, and asks nobody twice."
                )
            try:
                # For a refusal too: it tells the console that the model has heard, so a later call asks anew.
                self._run(self._api.start(request["id"], after(_PATIENCE_SECONDS)))
            except AlreadyUsed:
                # The same call, made beside this one, took that approval. This one needs its own.
                self._drop_key(call, key)
                continue
            except NotApproved as refusal:
                self._drop_key(call, key)
                if refusal.code == "agent_paused":
                    # The model is refused, and so has no cause to come back for this approval.
                    self._run(self._api.abandon(request["id"], str(refusal)))
                raise
            self._drop_key(call, key)
            edited = None if request["original_arguments"] is None else request["arguments"]
            return Action(request["id"], call.identity, edited, remark_on(request))

    def withdraw(self, call: Call) -> None:
        # With no id yet, the request is being made, and the call's own thread withdraws it.
        if call.request_id:
            self._keys.pop(call.identity, None)
            self._run(self._api.abandon(call.request_id, "The caller cancelled the call."))

    def report(self, action: Action, text: str, failed: bool) -> None:
        try:
            self._run(self._api.finish(action.request_id, shortened(text), failed))
        except ConsoleError as error:
            logger.error("The result of %s was not recorded: %s", self._api.page_of(action.request_id), error)

    def _ask(self, call: Call, definition: Json, key: str) -> Json:
        body: Json = {"tool": self._name, "activity": call.tool, "arguments": call.arguments, "rejoin": True}
        body["context"] = {"server": self._server}
        # Annotations are the server's own claims, so they can only make people more careful.
        hints = messages.part(definition, "annotations")
        if hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True:
            body["risk"] = "high"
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

    def _create(self, body: Json, key: str) -> Json:
        # A key takes one body, and the same call can differ in its tool's definition, or say 1.0 for 1.
        return self._run(
            self._api.create(body, f"{key} {json.dumps(body, sort_keys=True)}", after(_PATIENCE_SECONDS))
        )

    def _drop_key(self, call: Call, key: str) -> None:
        if self._keys.get(call.identity) == key:
            self._keys.pop(call.identity, None)

    def _run(self, exchange: Exchange[_T]) -> _T:
        return carry_out(exchange, self._http)
