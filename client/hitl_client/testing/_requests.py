"""One request that a test expects, and its life from then on."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Self
from uuid import uuid4

from .._functions.values import as_json
from .._shared.options import stages_in
from ..api import same
from ..connection import Json


class Refusal(Exception):
    """An error reply of the API."""

    def __init__(self, status: int, code: str, detail: str, field: str = "") -> None:
        super().__init__(detail)
        self.status, self.code = status, code
        self.fields = {field: detail} if field else {}


class FakeRequest:
    """Decide it before or after it is asked. `asked` is the JSON that your code sent."""

    def __init__(
        self, name: str, matches: Callable[[Json], bool], changed: threading.Condition, patience: float
    ) -> None:
        self.id = str(uuid4())
        self.asked: Json = {}
        self.status, self.execution = "expected", "not_started"
        self.arguments: Json = {}
        self.result: str | None = None
        self._name, self._matches, self._changed, self._patience = name, matches, changed, patience
        self._planned: Callable[[], None] | None = None
        self._feedback, self._claim = "", ""
        self._released: set[str] = set()
        self._answer: Any = None
        self._may_be_rejoined = False
        self._waited = self._decided_at = 0.0

    def __repr__(self) -> str:
        return f"<FakeRequest {self._name}: {self.status}, {self.execution}>"

    @property
    def evidence(self) -> list[Json]:
        return self.asked.get("evidence", [])

    def approve(self, *, edit: Mapping[str, Any] | None = None, feedback: str = "") -> Self:
        """`edit` has the arguments to change."""
        return self._decide("approved", feedback, edit=as_json(edit or {}))

    def deny(self, feedback: str = "") -> Self:
        return self._decide("denied", feedback)

    def answer(self, answer: Any) -> Self:
        """Text, one of the choices, or a form's fields."""
        return self._decide("answered", answer=as_json({"answer": answer})["answer"])

    def expire(self) -> Self:
        return self._decide("expired")

    def wait_until_asked(self) -> Self:
        with self._changed:
            if not self._changed.wait_for(lambda: self.asked, self._patience):
                raise AssertionError(f"Nothing asked for {self._name} within {self._patience:g} seconds.")
        return self

    def _decide(self, status: str, feedback: str = "", edit: Json | None = None, answer: Any = None) -> Self:
        def apply() -> None:
            self._check(status, edit or {}, answer)
            self.status, self._feedback, self._answer = status, feedback, answer
            self.arguments, self._decided_at = self.arguments | (edit or {}), time.monotonic()

        with self._changed:
            if self.status == "pending":
                apply()
                self._changed.notify_all()
            elif self.status == "expected" and not self._planned:
                self._planned = apply
            else:
                raise AssertionError(f"{self!r} cannot be decided again.")
        return self

    def _check(self, status: str, edit: Json, answer: Any) -> None:
        """Refuse a decision that no person could make."""
        is_question = self.asked.get("kind") == "question"
        if status != "expired" and is_question != (status == "answered"):
            raise AssertionError(f"The request for {self._name} cannot be {status}.")
        schema, editable = self.asked.get("schema") or {}, self.asked.get("editable", True)
        if status == "answered" and answer not in schema.get("enum", [answer]):
            raise AssertionError(f"{answer!r} is not one of the choices {schema['enum']}.")
        names = [*self.arguments, *schema.get("properties", ())] if editable is True else editable or []
        if locked := edit.keys() - (set(names) - set(self.asked.get("redact", ()))):
            raise AssertionError(f"{min(locked)} cannot be edited in the request for {self._name}.")

    # The rest is for the routes, which hold the lock.

    def _open(self, body: Json) -> None:
        self.asked, self.arguments, self.status = body, dict(body.get("arguments", {})), "pending"
        self._may_be_rejoined = bool(body.get("rejoin"))
        if self._planned:
            self._planned()

    def _start(self, claim: str) -> None:
        if self.execution == "running" and claim and claim == self._claim:
            return
        if self._is_unused() and time.monotonic() - self._decided_at >= self.asked.get(
            "use_within", math.inf
        ):
            self._cancel("The approval was not used within its time, so a new one is needed.")
        if not self._is_unused():
            self._may_be_rejoined &= self.status == "pending" or self.execution == "running"
            raise self._spent()
        if claim in self._released:
            raise Refusal(409, "claim_released", "This start was taken back. Start with a new claim.")
        self.execution, self._claim = "running", claim

    def _release(self, claim: str) -> None:
        self._released.add(claim)
        if (self.execution, self._claim) == ("running", claim):
            self.execution = "not_started"

    def _finish(self, status: str, result: str) -> None:
        if self.execution in ("succeeded", "failed"):
            raise Refusal(409, "already_finished", "This action's result was already reported.")
        if self.execution not in ("running", "unknown") and (status, self.status) != ("skipped", "approved"):
            raise Refusal(409, "not_started", "This action was not started, so it has no result.")
        if self.execution != "skipped":
            self.execution, self.result, self._may_be_rejoined = status, result, False

    def _cancel(self, reason: str) -> None:
        if self.status == "pending":
            self.status = "cancelled"
        elif self._is_unused():
            self.execution, self.result = "skipped", reason or "It was withdrawn."
        else:
            raise self._spent()
        self._may_be_rejoined = False

    def _is_unused(self) -> bool:
        return (self.status, self.execution) == ("approved", "not_started")

    def _spent(self) -> Refusal:
        if self.status != "approved":
            return Refusal(409, f"request_{self.status}", f"This request is {self.status}.")
        if self.execution == "skipped":
            return Refusal(409, "approval_void", str(self.result))
        return Refusal(409, "already_started", "This approval was already used.")

    def _stages(self) -> list[Json]:
        """One `approve` stands for all the people that the request takes."""
        is_granted = self.status in ("approved", "answered")
        return [
            {
                "teams": [team] if team else [],
                "min_approvals": people,
                "approvals": people if is_granted else 0,
                "status": "complete" if is_granted else "waiting" if turn else "open",
            }
            for turn, (team, people) in enumerate(stages_in(self.asked))
        ]

    def _reply(self) -> Json:
        def masked(arguments: Json) -> Json:
            hidden = self.asked.get("redact", ())
            return {name: "[redacted]" if name in hidden else value for name, value in arguments.items()}

        original = self.asked.get("arguments", {})
        return {
            "id": self.id,
            "kind": self.asked.get("kind", "approval"),
            "status": self.status,
            "tool": self.asked.get("tool", ""),
            "activity": self.asked.get("activity", ""),
            "context": self.asked.get("context", {}),
            "arguments": masked(self.arguments),
            "original_arguments": None if same(original, self.arguments) else masked(original),
            "stages": self._stages(),
            "feedback": self._feedback,
            "answer": self._answer,
            "execution": {"status": self.execution, "result": self.result},
        }
