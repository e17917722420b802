"""The fake's side of the routes that the client calls."""

import json
import threading
import time

from .._shared.evidence import fault_in_evidence
from ..api import same
from ..connection import Json
from ._requests import FakeRequest, Refusal

_SAME_CALL = ("agent", "tool", "activity", "arguments", "context", "on_behalf_of", "redact")


class Routes:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.changed = threading.Condition()
        self.expected: list[FakeRequest] = []
        self.asked: list[FakeRequest] = []
        # Kept for the end of the test, since the code under test may swallow the error that it gets.
        self.faults: list[str] = []
        self._keys: dict[str, tuple[Json, FakeRequest]] = {}
        self._is_closed = False

    def serve(self, method: str, path: list[str], body: Json, key: str, wait: float) -> tuple[int, Json]:
        with self.changed:
            # Those who wait wake once the lock is free, and so see whatever this call changes.
            self.changed.notify_all()
            match method, path:
                case "POST", ["api", "v1", "requests"]:
                    request = self._create(body, key)
                    if body.get("claim") and request.execution == "running":
                        request._start(body["claim"])
                    return 201, request._reply()
                case "GET", ["api", "v1", "requests", request_id]:
                    self._wait(self._find(request_id), wait)
                case "POST", ["api", "v1", "requests", request_id, "start"]:
                    self._find(request_id)._start(body.get("claim", ""))
                case "POST", ["api", "v1", "requests", request_id, "release"]:
                    self._find(request_id)._release(body["claim"])
                case "POST", ["api", "v1", "requests", request_id, "finish"]:
                    result = body.get("result", "")
                    text = result if isinstance(result, str) else json.dumps(result)
                    self._find(request_id)._finish(body.get("status", "succeeded"), text)
                case "POST", ["api", "v1", "requests", request_id, "cancel"]:
                    self._find(request_id)._cancel(body.get("reason", ""))
                case _:
                    raise Refusal(404, "no_such_route", "The fake console has only the client's routes.")
            return 200, self._find(request_id)._reply()

    def close(self) -> None:
        with self.changed:
            self._is_closed = True
            self.changed.notify_all()

    def _create(self, body: Json, key: str) -> FakeRequest:
        if fault := fault_in_evidence(body.get("evidence", [])):
            raise Refusal(422, "invalid", fault, field="evidence")
        if key in self._keys:
            first_body, request = self._keys[key]
            if not same(first_body, body):
                raise Refusal(
                    422, "idempotency_key_reused", "This key was already used for a different call."
                )
            return request
        earlier = self._to_rejoin(body) if body.get("rejoin") else None
        request = earlier or self._open(body)
        if body.get("claim") and not earlier and request._is_unused():
            request._start(body["claim"])
        if key:
            self._keys[key] = body, request
        return request

    def _to_rejoin(self, body: Json) -> FakeRequest | None:
        for request in self.asked:
            is_same = all(
                same(request.asked.get(name) or None, body.get(name) or None) for name in _SAME_CALL
            )
            if is_same and request._may_be_rejoined and request.execution != "running":
                return request
        return None

    def _open(self, body: Json) -> FakeRequest:
        request = next((request for request in self.expected if request._matches(body)), None)
        if request is None:
            expected = "; ".join(request._name for request in self.expected) or "nothing"
            raise self._fault(f"The test did not expect {_described(body)}. It expects {expected}.")
        self.expected.remove(request)
        self.asked.append(request)
        try:
            request._open(body)
        except AssertionError as error:
            raise self._fault(str(error)) from None
        return request

    def _wait(self, request: FakeRequest, seconds: float) -> None:
        began, waited = time.monotonic(), request._waited
        left = self.patience - waited
        self.changed.wait_for(lambda: request.status != "pending" or self._is_closed, min(seconds, left))
        request._waited = max(request._waited, waited + time.monotonic() - began)
        if request.status == "pending" and self._is_closed:
            raise Refusal(409, "test_failed", "The fake console was closed.")
        if request.status == "pending" and seconds and seconds >= left:
            raise self._fault(f"The test did not decide {request._name} within {self.patience:g} seconds.")

    def _find(self, request_id: str) -> FakeRequest:
        for request in self.asked:
            if request.id == request_id:
                return request
        raise Refusal(404, "not_found", "There is no such request.")

    def _fault(self, message: str) -> Refusal:
        self.faults.append(message)
        return Refusal(409, "test_failed", message)


def _described(body: Json) -> str:
    if body.get("kind") == "question":
        return f"the question {body.get('summary')!r}"
    name = ".".join(filter(None, (body.get("tool"), body.get("activity"))))
    return f"{name} with {body.get('arguments')}"
