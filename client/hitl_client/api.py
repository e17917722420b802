"""The console's routes for agents that run elsewhere, in plain JSON.

The hook loads this for every tool call. So nothing here loads pydantic, and slow imports wait for their use.
"""

import json
import math
import os
import time
from contextlib import suppress
from typing import Any

from ._schemas import sendable
from .connection import SHORTEST_PAUSE, Connection, Exchange, Json
from .errors import AlreadyUsed, ConsoleError, Denied, Expired, NotApproved, Unreachable, Withdrawn

RESULT_CHARACTERS = 100_000
NO_ANSWER = "Its caller got no answer to its start."
_POLL_SECONDS = 25  # under the idle limit of common proxies
_CHANGE_CHARACTERS = 2000


class Api(Connection):
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        super().__init__(url, token, patience)
        # By claim, the approvals to give back that the console has yet to hear of: each request, and why.
        self._owed: dict[str, tuple[str, str]] = {}

    def page_of(self, request_id: str) -> str:
        return f"{self.url}/requests/{request_id}/"

    def create(self, body: Json, key: object, deadline: float = math.inf) -> Exchange[Json]:
        from hashlib import sha256

        if body.get("schema"):
            body = {**body, "schema": sendable(body["schema"])}
        # Hashed, as a header takes only short ASCII.
        header = sha256(ascii(str(key)).encode()).hexdigest()
        yield from self._release_owed()
        return (yield from self.call("POST", "", body, key=header, deadline=deadline))

    def read(self, request_id: str, deadline: float = math.inf) -> Exchange[Json]:
        return self.call("GET", f"/{request_id}", deadline=deadline)

    def await_decision(self, request_id: str, deadline: float) -> Exchange[Json]:
        """The request, which is still pending only if the deadline has passed."""
        yield from self._release_owed()
        while True:
            request = yield from self.call("GET", f"/{request_id}", wait=_POLL_SECONDS, deadline=deadline)
            if request["status"] != "pending" or time.monotonic() >= deadline:
                return request
            yield SHORTEST_PAUSE  # in case something on the way cuts polls short

    def start(self, request_id: str, deadline: float = math.inf) -> Exchange[None]:
        """Use the approval up, or raise."""
        # The claim never leaves this call, so only a retry of a lost reply can pass as the same start.
        claim = os.urandom(32).hex()
        try:
            yield from self.start_as(claim, request_id, deadline)
        except (NotApproved, GeneratorExit):
            raise
        except BaseException as error:
            # The console may have taken the start, but our caller will not act.
            why = NO_ANSWER if isinstance(error, ConsoleError) else "Its caller was interrupted."
            with suppress(ConsoleError):
                yield from self.release(claim, request_id, why, deadline=0)
            raise

    def start_as(self, claim: str, request_id: str, deadline: float) -> Exchange[None]:
        """For a caller that sees to `release` itself."""
        try:
            yield from self.call("POST", f"/{request_id}/start", {"claim": claim}, deadline=deadline)
        except ConsoleError as error:
            if error.code == "agent_paused":
                message = "The call was approved but not run, as an admin has paused its agent."
                raise NotApproved(message, error.code, request_id) from error
            ended = ("request_denied", "request_expired", "request_cancelled")
            if error.code in ("already_started", "approval_void", "denied_by_rule", *ended):
                require_usable((yield from self.read(request_id, deadline)))
            raise

    def release(self, claim: str, request_id: str, reason: str, deadline: float = math.inf) -> Exchange[None]:
        """Give back an approval that was not acted on. Until that is done, later calls try it first."""
        self._owed[claim] = request_id, reason
        return self._release(claim, request_id, reason, deadline)

    def skip(self, request_id: str, reason: str, deadline: float = math.inf) -> Exchange[None]:
        """Report that an approved action never ran, and never will."""
        return self.report(request_id, {"status": "skipped", "result": reason}, deadline)

    def finish(self, request_id: str, text: str, failed: bool, deadline: float = math.inf) -> Exchange[None]:
        return self.report(
            request_id, {"status": "failed" if failed else "succeeded", "result": text}, deadline
        )

    def report(self, request_id: str, body: Json, deadline: float) -> Exchange[None]:
        return self._settle(f"/{request_id}/finish", body, ["already_finished"], deadline)

    def withdraw(self, request_id: str, reason: str, deadline: float = math.inf) -> Exchange[None]:
        ended = ["request_cancelled", "request_denied", "request_expired", "request_answered"]
        return self._settle(f"/{request_id}/cancel", {"reason": reason}, [*ended, "approval_void"], deadline)

    def abandon(self, request_id: str, reason: str) -> Exchange[None]:
        """Withdraw with a single try, for a caller that is on its way out."""
        with suppress(ConsoleError):
            yield from self.withdraw(request_id, reason, deadline=0)

    def _release(self, claim: str, request_id: str, reason: str, deadline: float) -> Exchange[None]:
        body = {"claim": claim, "reason": reason}
        try:
            yield from self.call("POST", f"/{request_id}/release", body, deadline=deadline)
        except ConsoleError as error:
            if not isinstance(error, Unreachable):
                self._owed.pop(claim, None)
            raise
        self._owed.pop(claim, None)

    def _release_owed(self) -> Exchange[None]:
        with suppress(ConsoleError):
            for claim, (request_id, reason) in self._owed.copy().items():
                yield from self._release(claim, request_id, reason, deadline=0)

    def _settle(self, path: str, body: Json, done: list[str], deadline: float) -> Exchange[None]:
        try:
            yield from self.call("POST", path, body, deadline=deadline)
        except ConsoleError as error:
            if error.code not in done:
                raise


def require_usable(request: Json) -> None:
    """Raise unless this decided request has an approval to use."""
    status, execution, request_id = request["status"], request["execution"], request["id"]
    if status == "denied":
        feedback = request["feedback"]
        message = "The call was denied and not run." + (f" Feedback: {feedback}" if feedback else "")
        denied = Denied(message, "request_denied", request_id)
        denied.feedback = feedback
        raise denied
    if status == "expired":
        raise Expired("The request expired, so the call was not run.", "request_expired", request_id)
    if status != "approved":
        raise Withdrawn(
            "The request was withdrawn, so the call was not run.", "request_cancelled", request_id
        )
    if execution["status"] == "skipped":
        raise Withdrawn(f"The call was not run. {execution['result']}", "approval_void", request_id)
    if execution["status"] != "not_started":
        message = f"This call was started before and is not run again. Its status: {execution['status']}."
        used = AlreadyUsed(message, "already_started", request_id)
        used.status, used.result = execution["status"], execution["result"]
        raise used


def remark_on(request: Json) -> str:
    """What a model should be told beside an approved call's result: any edit, and any feedback."""
    remarks, before = [], request["original_arguments"]
    if before is not None:
        from ._shared.changes import in_words

        if changes := in_words(before, request["arguments"], room=_CHANGE_CHARACTERS):
            remarks.append(f"Before this call ran, a person changed {changes}.")
    if request["feedback"]:
        remarks.append(f"Feedback from the person who approved it: {request['feedback']}")
    return "\n".join(remarks)


def shortened(result: str, *, may_hold_secrets: bool = False) -> str:
    if len(result) <= RESULT_CHARACTERS:
        return result
    # A cut could split a redacted value, and the console would not recognise the half.
    kept = "" if may_hold_secrets else result[:RESULT_CHARACTERS]
    return f"{kept}\n[{len(result) - len(kept):,} characters were not kept]".lstrip()


def same(one: Any, other: Any) -> bool:
    return canonical(one) == canonical(other)


def canonical(value: Any) -> str:
    # Python holds that True == 1; a browser, that 1.0 is 1.
    return json.dumps(json.loads(json.dumps(value), parse_float=_number), sort_keys=True)


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
