"""One tool call: past the rules and its gate, through a person if need be, then into the tool."""

import json
import logging
import traceback
import uuid
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from typing import Any

from griptape.artifacts import BaseArtifact, ErrorArtifact, InfoArtifact
from griptape.tools import BaseTool

from hitl_console.base import clock
from hitl_console.base.errors import Invalid
from hitl_console.base.values import check_json, digest
from hitl_console.core import edits, masking, policy, requests
from hitl_console.core.models import Request, RequestStatus
from hitl_console.core.requests import Draft
from hitl_console.core.terms import terms_of
from hitl_console.runtime import arguments, steps
from hitl_console.runtime.attempt import DENIALS_BEFORE_REFUSING, cannot_replay
from hitl_console.runtime.gates import Gate, gate_of
from hitl_console.runtime.markers import open_request, wait_for
from hitl_console.runtime.options import Evaluation
from hitl_console.runtime.scopes import Call, Scope
from hitl_console.runtime.signals import RunFailure

logger = logging.getLogger(__name__)

_NO_GATE = Gate(when=False)
DENIED_ENOUGH = f"It was already refused {DENIALS_BEFORE_REFUSING} times in this run. Do not try it again."


class ToolCall:
    def __init__(
        self,
        scope: Scope,
        tool: BaseTool,
        activity: Callable[..., Any],
        args: dict[str, Any],
        explanation: str,
        invoke: Callable[[dict[str, Any]], BaseArtifact],
    ) -> None:
        self._scope, self._attempt = scope, scope.attempt
        self._tool, self._activity, self._invoke = tool, activity, invoke
        self._args, self._explanation = args, explanation
        self._gate = gate_of(activity) or _NO_GATE
        self._activity_name = tool.activity_name(activity)
        name = f"{tool.name}.{self._activity_name}"
        self._step = steps.step_at(scope, "tool", name, digest([name, args]))

    def run(self) -> BaseArtifact:
        if not self._attempt.replay(self._step):
            if unknown := arguments.unknown_redactions(self._tool, self._gate, self._args):
                raise RunFailure(
                    f"{self._step.name} redacts {unknown[0]!r}, but has no such argument. Fix its gate."
                )
            self._attempt.learn_secrets(masking.secrets_in(self._args, self._redact))
            self._show(self._args)
        return steps.run_action(
            self._scope, self._step, self._clear_and_enter, self._activity, idempotent=self._gate.idempotent
        )

    @property
    def _redact(self) -> tuple[str, ...]:
        earlier = self._attempt.latest(self._scope.key)
        return (*self._gate.redact, *(earlier.redact if earlier else ()))

    def _clear_and_enter(self) -> BaseArtifact:
        attempt, run, name = self._attempt, self._attempt.run, self._activity_name
        request = attempt.latest(self._scope.key)
        if request and request.digest != self._step.digest:
            raise cannot_replay(
                request.key, request.call_name, f"the agent now calls {self._step.name} there"
            )
        # Griptape hides such an activity from the model, yet runs it if the model names it.
        allowed, denied = self._tool.allowlist, self._tool.denylist
        if name in (denied or ()) or (allowed is not None and name not in allowed):
            return ErrorArtifact(f"{self._step.name} is not available.")
        standing = request if request and not requests.is_void(request) else None
        # A request that stands meets the rules again when its action starts.
        rules = [] if standing else attempt.store(policy.rules_for, run.agent, self._tool.name, name, run.pk)
        if not (request or rules or self._gate is not _NO_GATE):
            return self._enter(self._args)
        try:
            check_json(self._args, "arguments")
            self._args = arguments.as_understood(self._tool, self._activity, self._args)
            check_json(self._args, "arguments")
        except Invalid as problem:
            return self._not_run(f"Nobody could review it. {problem.message}")
        attempt.learn_secrets(masking.secrets_in(self._args, self._redact))
        if standing:
            return self._follow(standing)

        evaluation = Evaluation(self._gate, self._call(self._args))
        verdict = policy.judge(rules, self._args, run.raw_context)
        # Records under this call show that `when` has let it in before.
        let_in_before = callable(self._gate.when) and bool(attempt.recorded[self._scope.key])
        gate_asks = not let_in_before and evaluation.asks()
        if not (request or gate_asks or verdict.needs_person or verdict.denied_by):
            return self._enter(self._args)
        if attempt.was_denied_enough(self._step.digest):
            return self._not_run(DENIED_ENOUGH)
        draft = evaluation.draft(with_preview=not verdict.denied_by)
        if gate_asks and not draft.reason:
            how = (
                "needs approval for these arguments" if callable(self._gate.when) else "always needs approval"
            )
            draft = replace(draft, reason=f"{self._step.name} {how}.")
        return self._follow(self._open(draft, request, will_wait=not verdict.denied_by))

    def _follow(self, request: Request) -> BaseArtifact:
        """Stay with the request, and those that replace it, until the call has run or never will."""
        attempt, marker = self._attempt, self._scope.markers()[0]
        while True:
            request = wait_for(self._scope, request)
            if request.status == RequestStatus.DENIED:
                return self._not_run(
                    f"{'A rule' if request.automatic else 'A person'} denied it.", request.raw_feedback
                )
            if request.status == RequestStatus.EXPIRED:
                return self._not_run("Nobody approved it before its deadline.")
            if requests.is_void(request):
                request = self._ask_again(request, self._args, request.closed_because)
            elif request.stale:
                request = self._recheck_edit(request)
            else:
                attempt.checkpoint(self._scope)
                self._show(request.raw_arguments)
                obstacle = marker.start(request, request.raw_arguments)
                if obstacle is None:
                    return self._enter_approved(request)
                if obstacle.forbids:
                    return self._not_run("A rule denied it.", obstacle.reason)
                request = self._ask_again(request, request.raw_arguments, obstacle.reason)

    def _recheck_edit(self, request: Request) -> Request:
        attempt, edited = self._attempt, request.raw_arguments
        if fault := arguments.fault_in(self._tool, self._activity, edited):
            return self._replace(request, self._args, f"The tool refused the edited arguments: {fault}")
        understood = arguments.as_understood(self._tool, self._activity, edited)
        if unseen := edits.changed_names(edited, understood):
            return self._replace(
                request, understood, f"The tool would fill in or convert {', '.join(unseen)}."
            )
        draft = Evaluation(self._gate, self._call(request.raw_arguments)).draft()
        return attempt.remember(
            attempt.store(requests.describe_again, attempt.lease, request.pk, request.version, draft)
        )

    def _replace(self, request: Request, args: dict[str, Any], because: str) -> Request:
        self._attempt.store(requests.set_aside, self._attempt.lease, request.pk, because)
        return self._ask_again(self._attempt.reread(request), args, because)

    def _ask_again(self, earlier: Request, args: dict[str, Any], because: str) -> Request:
        draft = Evaluation(self._gate, self._call(args)).draft()
        time_left = (
            max(earlier.expires_at - clock.now(), timedelta.resolution) if earlier.expires_at else None
        )
        terms = replace(draft.terms, expires_in=time_left)
        return self._open(
            replace(draft, terms=terms, reason=f"Asked again. {because}", allowable=False), earlier
        )

    def _open(self, draft: Draft, earlier: Request | None, *, will_wait: bool = True) -> Request:
        if earlier:
            draft = replace(draft, terms=draft.terms.tightened(replace(terms_of(earlier), expires_in=None)))
        schema = arguments.json_schema_of(self._tool, self._activity)
        draft = replace(
            draft, schema=schema, explanation=self._explanation, redact=tuple(dict.fromkeys(self._redact))
        )
        return open_request(self._scope, draft, self._step.digest, will_wait=will_wait)

    def _enter_approved(self, request: Request) -> BaseArtifact:
        scope, approved = self._scope, request.raw_arguments
        remarks = []
        if any(round.original_arguments is not None for round in self._attempt.rounds[scope.key]):
            changes = [
                f"{name} from {_spelled(self._args, name)} to {_spelled(approved, name)}"
                for name in edits.changed_names(self._args, approved)
            ]
            remarks += [f"Before this call ran, a person changed {'; '.join(changes)}."] if changes else []
        if request.raw_feedback:
            remarks.append(f"Feedback from the person who approved it: {request.raw_feedback}")
        scope.remark = "\n".join(remarks)
        # A tool that only a rule holds was written to be entered again, so it may still wait.
        held_by_code = self._gate is not _NO_GATE and (
            not request.rules or Evaluation(self._gate, self._call(approved)).asks()
        )
        scope.markers()[0].forbids_waits = held_by_code and not self._gate.idempotent
        return self._enter(approved)

    def _enter(self, args: dict[str, Any]) -> BaseArtifact:
        scope = self._scope
        self._show(args)
        steps.enter_body(scope)
        scope.call, scope.permits = self._call(args), [self._gate]
        try:
            return self._invoke(args)
        except Exception:
            logger.warning(
                "%s raised:\n%s",
                self._step.name,
                masking.scrub(traceback.format_exc(), self._attempt.secrets),
            )
            raise
        finally:
            scope.permits = []

    def _not_run(self, why: str, feedback: str = "") -> BaseArtifact:
        self._step.shown.update(failed=True, not_run=True)
        return InfoArtifact(f"This call was not run. {why}" + (f"\nFeedback: {feedback}" if feedback else ""))

    def _call(self, args: dict[str, Any]) -> Call:
        run = self._attempt.run
        key = str(uuid.uuid5(run.pk, self._scope.key))
        return Call(deepcopy(args), self._tool.name, self._activity_name, deepcopy(run.raw_context), key)

    def _show(self, args: dict[str, Any]) -> None:
        try:
            check_json(args, "arguments")
            self._step.shown["arguments"] = masking.mask(args, self._redact, ())
        except Invalid:
            self._step.shown.pop("arguments", None)


def _spelled(args: dict[str, Any], name: str) -> str:
    return json.dumps(args[name], ensure_ascii=False) if name in args else "nothing"
