"""Following each approved call until its result, which may take more than one exchange."""

import threading
from collections.abc import Callable
from typing import Any

from ...connection import Json
from ..contents import text_of
from . import messages, remarks
from .approvals import Action, Call

_TASK_METHODS = ("tasks/get", "tasks/result", "tasks/cancel")
_TASK_FAILURES = ("failed", "cancelled")


class Actions:
    def __init__(self, report: Callable[[Action, str, bool], None]) -> None:
        self._report, self._lock = report, threading.Lock()
        # By the id of the client's request: the action that its reply is about, and that request's method.
        self._awaited: dict[str, tuple[Action, str]] = {}
        # The actions whose server asked for more input, each with the state that the client must send back.
        self._paused: list[tuple[Action, Any]] = []
        self._tasks: dict[str, Action] = {}

    def expect(self, call: Call, action: Action) -> None:
        self._awaited[call.key] = (action, "tools/call")

    def continued_by(self, call: Call) -> Action | None:
        """The action that asked for the input which this call brings. Each pause lets one call through."""
        params = call.message["params"]
        if params.get("requestState") is None and params.get("inputResponses") is None:
            return None
        with self._lock:
            for position, (action, state) in enumerate(self._paused):
                if (action.identity, state) == (call.identity, params.get("requestState")):
                    return self._paused.pop(position)[0]
        return None

    def see_request(self, message: Json) -> None:
        if message.get("method") in _TASK_METHODS and "id" in message:
            task_id = str(messages.part(message, "params").get("taskId"))
            if action := self._tasks.get(task_id):
                self._awaited[messages.key_of(message["id"])] = (action, message["method"])

    def see_reply(self, reply: Json) -> bool:
        """Report the outcome if the reply has one. True if a remark for the model was added to it."""
        action, method = self._awaited.pop(messages.key_of(reply.get("id")), (None, ""))
        if action is None:
            return False
        result = messages.part(reply, "result")
        if method in ("tasks/get", "tasks/cancel"):
            return self._see_task(action, result)
        if "error" in reply:
            return self._fail(action, messages.part(reply, "error"))
        if result.get("resultType") == "input_required":
            with self._lock:
                self._paused.append((action, result.get("requestState")))
            return False
        task = result if result.get("resultType") == "task" else messages.part(result, "task")
        if "taskId" in task:
            self._tasks[str(task["taskId"])] = action
            return self._see_task(action, task)
        return self._finish(action, result)

    def _see_task(self, action: Action, task: Json) -> bool:
        if task.get("status") == "completed" and (result := messages.part(task, "result")):
            return self._finish(action, result)
        if task.get("status") in _TASK_FAILURES:
            said = {"message": task.get("statusMessage") or f"The task's status is {task['status']}."}
            return self._fail(action, messages.part(task, "error") or said)
        return False

    def _finish(self, action: Action, result: Json) -> bool:
        self._report(action, text_of(result), result.get("isError") is True)
        if action.remark:
            remarks.add(result, action.remark)
        return bool(action.remark)

    def _fail(self, action: Action, error: Json) -> bool:
        self._report(action, str(error.get("message")), True)
        if action.remark:
            error["message"] = f"{error.get('message')}\n\n{action.remark}"
        return bool(action.remark)
