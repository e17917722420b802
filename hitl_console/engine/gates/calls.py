"""One tool call: past the rules and its gate, through a person if need be, then into the tool."""

import json
import logging
import traceback
import uuid
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from hitl_console._shared.changes import in_words
from hitl_console.base import clock, logs
from hitl_console.base.errors import Invalid
from hitl_console.base.values import changed_names, check_json, digest, same_json
from hitl_console.core import masking, parts
from hitl_console.core.drafts import Draft
from hitl_console.core.models import Request, RequestStatus
from hitl_console.core.requests import closing, editing, proposals, repeats
from hitl_console.core.rules import policy
from hitl_console.core.rules.conditions import Facts
from hitl_console.core.runs import journal, tracebacks
from hitl_console.engine import steps
from hitl_console.engine.attempts.attempt import DENIALS_BEFORE_REFUSING, cannot_replay
from hitl_console.engine.attempts.scopes import Call, Scope
from hitl_console.engine.exceptions import RunFailure
from hitl_console.engine.gates import arguments, defaults, faults
from hitl_console.engine.gates.arguments import Activity, Reading
from hitl_console.engine.gates.declarations import Gate, gate_of
from hitl_console.engine.gates.options import Evaluation
from hitl_console.engine.steps import Outcome
from hitl_console.engine.waits import AlreadyAsked, open_request, wait_for

logger = logging.getLogger(__name__)

_NO_GATE = Gate(when=False)
_READING_KEY = "arguments"
DENIED_ENOUGH = f"It was already refused {DENIALS_BEFORE_REFUSING} times in this run. Do not try it again."


class ToolCall:
    def __init__(
        self,
        scope: Scope,
        activity: Activity,
        args: dict[str, Any],
        explanation: str,
        invoke: Callable[[dict[str, Any]], Any],
        earlier: "ToolCall | None" = None,
    ) -> None:
        """`earlier` is the try before this one, if the tool's own `run` tries again."""
        self._scope, self._attempt = scope, scope.attempt
        self._activity, self._invoke = activity, invoke
        scope.only_asks = activity.only_asks
        self._given, self._explanation = args, explanation
        self._gate = gate_of(activity.function) or _NO_GATE
        self.name = f"{activity.tool_name}.{activity.name}"
        self._step = steps.step_at(scope, "tool", self.name, digest([self.name, args]))
        self._repeats = earlier if earlier and earlier._step.digest == self._step.digest else None
        self.outcome: Outcome | None = None

    def run(self, *, needs_object: bool) -> Any:
        if not self._attempt.replay(self._step):
            # A misspelt name in `redact` would show the secret.
            absent = [name for name in self._gate.redact if name not in self._given]
            if unknown := self._activity.unknown_arguments(absent, self._gate):
                raise RunFailure(
                    f"{self.name} redacts {unknown[0]!r}, but has no such argument. Fix its gate."
                )
            self._attempt.learn_secrets(masking.secrets_in(self._given, self._redact))
            self._show(self._given)
        self.outcome = steps.run_action(
            self._scope,
            self._step,
            self._outcome,
            self._activity.function,
            # A service keeps an idempotency key for a while, and a backup can be older.
            idempotent=self._gate.idempotent and not self._attempt.run.may_have_run,
            needs_object=needs_object,
        )
        return steps.deliver(self._attempt, self.outcome)

    def note_lost_result(self, error: str, raised: Exception | None) -> None:
        key = self._step.key
        details = tracebacks.detail_of(key, raised)
        self._attempt.store(journal.note_lost_result, self._attempt.lease, key, error, details)

    @property
    def _redact(self) -> tuple[str, ...]:
        earlier = self._attempt.latest(self._scope.key)
        return (*self._gate.redact, *(earlier.redact if earlier else ()))

    @cached_property
    def _reading(self) -> Reading:
        """The arguments as shown and as passed.

        They are journaled, as a default may be random and a validator may look at files.
        """
        if self._repeats:
            return self._repeats._reading
        scope = self._scope.child(_READING_KEY)
        if kept := steps.recall(scope):
            return defaults.from_journal(kept, self._activity, self._given)
        check_json(self._given, "arguments")
        try:
            reading = self._activity.read(self._given)
        except Exception:
            # An earlier attempt accepted these arguments. `_fault_before_start` checks them again if the call
            # has yet to start.
            if not (self._rounds or self._has_begun):
                raise
            return Reading(self._given, self._given)
        check_json(reading.shown, "arguments")
        self._attempt.learn_secrets(masking.secrets_in(reading.shown, self._redact))
        if reading.parsed or not same_json(reading.shown, self._given):
            kept = defaults.for_journal(reading, self._attempt.codec)
            steps.keep(scope, f"the arguments of {self.name}", kept)
        return reading

    @property
    def _rounds(self) -> list[Request]:
        """The requests for this call, those of the tries that it repeats included."""
        return [*(self._repeats._rounds if self._repeats else ()), *self._attempt.rounds[self._scope.key]]

    @property
    def _has_begun(self) -> bool:
        inside = self._attempt.recorded[self._scope.key].keys() - {self._scope.key_of(_READING_KEY)}
        return bool(inside) or self._scope.key in self._attempt.steps

    def _outcome(self) -> Outcome:
        try:
            return self._clear_and_enter()
        except AlreadyAsked as refusal:
            return self._not_run(str(refusal))
        except Exception as error:
            # Raised by the tool's schema or by the console. The activity's own errors never get here.
            why = f"It could not be checked: {type(error).__name__}: {error}"
            if request := self._attempt.latest(self._scope.key):
                self._attempt.store(closing.set_aside, self._attempt.lease, request.pk, why)
            return self._not_run(why)

    def _clear_and_enter(self) -> Outcome:
        attempt, run, name = self._attempt, self._attempt.run, self._activity.name
        request = attempt.latest(self._scope.key)
        if request and request.digest != self._step.digest:
            raise cannot_replay(request.key, request.call_name, f"the agent now calls {self.name} there")
        if not self._activity.is_available:
            return Outcome(attempt.results.error(f"{self.name} is not available."), is_refusal=True)
        # An approval that became void is asked again as it was approved, with any edit.
        live = request if request and (_was_approved(request) or not request.is_void) else None
        if not live and self._repeats and (earlier := self._repeats._rounds):
            return self._try_again(attempt.reread(earlier[-1]), self._repeats)
        # Skip the rules here if a live request exists: starting its action checks them again.
        rules = (
            [] if live else attempt.store(policy.rules_for, run.agent, self._activity.tool_name, name, run.pk)
        )
        # A call that a rule, since deleted, let in must resume with the same values.
        was_read = self._scope.key_of(_READING_KEY) in attempt.steps
        # Whatever the gate and the rules say of it now. Opening a request checks again, under a lock.
        may_repeat = run.has_overlap and not (request or self._has_begun)
        asked = attempt.store(repeats.asked_beside, run, self._activity.tool_name, name) if may_repeat else []
        if not (request or rules or asked or was_read or self._gate is not _NO_GATE):
            return self._enter(self._given, self._given)
        try:
            reading = self._reading
        except Invalid as problem:
            return self._not_run(f"Nobody could review it. {problem.message}")
        except Exception as error:
            return self._not_run(f"Its schema refuses its arguments: {error}")
        if live:
            return self._follow(live)
        spellings = [self._given, reading.shown, reading.parsed]
        if any(repeats.is_same_call(each, self._step.digest, spellings) for each in asked):
            return self._not_run(repeats.ALREADY_ASKED)

        evaluation = self._evaluation(reading.shown)
        facts = attempt.store(policy.facts_of, run, rules) if rules else Facts()
        verdict = policy.judge(rules, reading.shown, facts, reading.parsed)
        # If the call has stored anything, `when` let it in on an earlier attempt. Do not ask now, halfway
        # through.
        let_in_before = callable(self._gate.when) and self._has_begun
        gate_asks = not let_in_before and evaluation.asks()
        is_in_doubt = run.may_have_run and self._gate.when is not False
        if not (request or gate_asks or is_in_doubt or verdict.needs_request):
            return self._enter_read(reading.shown, reading.left_out_names)
        if attempt.was_denied_enough(self._step.digest):
            return self._not_run(DENIED_ENOUGH)
        draft = evaluation.draft(with_preview=False) if verdict.denied_by else self._draft(evaluation)
        if gate_asks and not draft.reason:
            how = (
                "needs approval for these arguments" if callable(self._gate.when) else "always needs approval"
            )
            draft = replace(draft, reason=f"{self.name} {how}.")
        elif is_in_doubt and not draft.reason:
            draft = replace(draft, reason="The database was restored while this run was unfinished.")
        draft = replace(draft, left_out=reading.left_out_names, is_only_for_rules=not (gate_asks or request))
        return self._follow(self._open(draft, request, will_wait=not verdict.denied_by))

    def _try_again(self, request: Request, earlier: "ToolCall") -> Outcome:
        """Handle a retry by the tool's own `run`, always with the arguments that people last saw.

        A gated body needs a new approval for each try.
        """
        assert earlier.outcome is not None
        if earlier.outcome.is_refusal and request.status != RequestStatus.APPROVED:
            self._step.shown.update(failed=True, not_run=True)
            return earlier.outcome
        may_repeat = self._gate.idempotent or not self._is_held_by_code(request)
        if may_repeat and steps.has_failed(self._attempt, earlier.outcome) and not earlier.outcome.is_refusal:
            self._scope.checkpoint()
            if obstacle := self._scope.markers()[0].restart(request):
                return self._not_run("A rule denied it.", obstacle.reason)
            return self._enter_approved(request)
        because = "The tool has run this call once, and its own code now wants to run it again."
        return self._follow(self._ask_again(request, request.raw_arguments, because))

    def _follow(self, request: Request) -> Outcome:
        """Wait for the request, and for any that replaces it, until the call has run or never will."""
        attempt, marker, was_edited = self._attempt, self._scope.markers()[0], False
        while True:
            request = wait_for(self._scope, request)
            if request.status == RequestStatus.DENIED:
                return self._not_run(
                    f"{'A rule' if request.automatic else 'A person'} denied it.", request.raw_feedback
                )
            if request.status == RequestStatus.EXPIRED:
                return self._not_run("Nobody approved it before its deadline.")
            if request.is_void:
                args = request.raw_arguments if _was_approved(request) else self._reading.shown
                because = request.void_because
                request = self._ask_again(request, args, because, afresh=_was_approved(request))
            elif request.stale:
                request, was_edited = self._recheck_edit(request), True
            elif request.is_being_checked:
                request = self._check_proposal(request)
            else:
                self._scope.checkpoint()
                self._show(request.raw_arguments)
                if fault := self._fault_before_start(request):
                    attempt.store(closing.set_aside, attempt.lease, request.pk, fault)
                    return self._not_run(fault)
                obstacle = marker.start(request, request.raw_arguments, in_action=self._scope.in_action)
                if obstacle is None:
                    return self._enter_approved(request)
                if obstacle.forbids:
                    return self._not_run("A rule denied it.", obstacle.reason)
                # An edit that needs more votes than it got must not put the deadline off.
                afresh = request.is_too_old_to_use or not was_edited
                request = attempt.reread(request)
                request = self._ask_again(request, request.raw_arguments, obstacle.reason, afresh=afresh)

    def _fault_before_start(self, request: Request) -> str:
        """Why the schema now refuses the call, or "".

        It was valid when it was asked, but that may be days ago.
        """
        if self._has_begun:
            return ""
        if self._reading.fault:
            return self._reading.fault
        fault = self._fault_in(request.raw_arguments)
        schema = fault and self._activity.json_schema(self._reading.shown)
        if fault and schema != request.raw_texts.get("schema", request.schema):
            raise cannot_replay(request.key, self.name, f"its schema now refuses the call ({fault})")
        return fault and f"Its arguments are no longer valid: {fault}"

    def _validate(self, args: dict[str, Any]) -> None:
        self._activity.validate(defaults.for_schema(self._activity, self._reading, self._rounds, args))

    def _fault_in(self, args: dict[str, Any]) -> str:
        return faults.as_text(faults.faults_in(self._validate, args))

    def _understood(self, request: Request, edited: dict[str, Any]) -> dict[str, Any]:
        """The edited arguments as the tool's schema reads them."""
        rounds = [*(each for each in self._rounds if each.pk != request.pk), request]
        derived = defaults.with_derived_defaults(self._activity, self._reading, rounds, edited)
        return self._read_again(derived).shown

    def _check_proposal(self, request: Request) -> Request:
        attempt, edited, draft = self._attempt, proposals.value_of(request), None
        errors = faults.faults_in_edit(self._validate, request.raw_arguments, edited)
        if not errors:
            understood = self._understood(request, edited)
            # Otherwise the request stays stale, and `_recheck_edit` asks about what the tool would get.
            if arguments.is_same_call(edited, understood):
                draft = self._draft(self._evaluation(understood))
        return attempt.remember(attempt.store(proposals.settle, attempt.lease, request.pk, errors, draft))

    def _recheck_edit(self, request: Request) -> Request:
        attempt, edited, first = self._attempt, request.raw_arguments, self._reading
        if fault := self._fault_in(edited):
            return self._replace(request, first.shown, f"The tool refused the edited arguments: {fault}")
        understood = self._understood(request, edited)
        if not arguments.is_same_call(edited, understood):
            because = f"The tool would fill in or convert {', '.join(changed_names(edited, understood))}."
            settles = same_json(self._read_again(understood).shown, understood)
            return self._replace(request, understood if settles else first.shown, because)
        draft = self._draft(self._evaluation(understood))
        return attempt.remember(
            attempt.store(editing.describe_again, attempt.lease, request.pk, request.version, draft)
        )

    def _read_again(self, args: dict[str, Any]) -> Reading:
        if same_json(args, self._reading.shown):
            return self._reading
        try:
            return defaults.read_edit(self._activity, self._reading, self._rounds, args)
        except Exception:
            # The check before the start says what is wrong.
            return Reading(args, args)

    def _evaluation(self, args: dict[str, Any]) -> Evaluation:
        return Evaluation(
            self._gate, self._call(args), self._read_again(args).parsed, self._attempt.codec.text_of
        )

    def _draft(self, evaluation: Evaluation) -> Draft:
        draft = evaluation.draft()
        shown = masking.mask(draft.arguments, self._redact, ())
        artifacts = self._activity.artifacts_named_in(shown, set(self._attempt.secrets))
        return replace(draft, evidence=[*artifacts, *draft.evidence])

    def _replace(self, request: Request, args: dict[str, Any], because: str) -> Request:
        self._attempt.store(closing.set_aside, self._attempt.lease, request.pk, because)
        return self._ask_again(self._attempt.reread(request), args, because)

    def _ask_again(
        self, earlier: Request, args: dict[str, Any], because: str, *, afresh: bool = False
    ) -> Request:
        """`afresh` gives people as long again, as they had decided in time."""
        draft = self._draft(self._evaluation(args))
        since = earlier.created_at if afresh else clock.now()
        time_left = max(earlier.expires_at - since, timedelta.resolution) if earlier.expires_at else None
        terms = replace(draft.terms, expires_in=time_left)
        reason = f"Asked again. {because} {draft.reason}".strip()
        left_out = defaults.left_out_of(args, self._reading, earlier)
        draft = replace(draft, terms=terms, reason=reason, allowable=False, left_out=left_out)
        return self._open(draft, earlier)

    def _open(self, draft: Draft, earlier: Request | None, *, will_wait: bool = True) -> Request:
        if earlier:
            self._attempt.store(parts.load, [earlier])
            draft = replace(draft, terms=draft.terms.tightened(replace(earlier.terms, expires_in=None)))
        readings = [
            f"The tool's schema reads {name} as {_spelled(draft.parsed or {}, name)}."
            for name in changed_names(draft.arguments, draft.parsed or draft.arguments)
            if name not in self._redact
        ]
        draft = replace(
            draft,
            reason=" ".join(filter(None, [draft.reason, *readings])),
            schema=self._activity.json_schema(self._reading.shown),
            explanation=self._explanation,
            redact=tuple(dict.fromkeys(self._redact)),
        )
        return open_request(self._scope, draft, self._step.digest, will_wait=will_wait)

    def _enter_approved(self, request: Request) -> Outcome:
        asked, approved = self._reading.shown, request.raw_arguments
        remarks = []
        was_edited = any(round.original_arguments is not None for round in self._rounds)
        if was_edited and (changes := in_words(asked, approved)):
            remarks.append(f"Before this call ran, a person changed {changes}.")
        if request.raw_feedback:
            remarks.append(f"Feedback from the person who approved it: {request.raw_feedback}")
        self._scope.markers()[0].forbids_waits = self._is_held_by_code(request) and not self._gate.idempotent
        return replace(self._enter_read(approved, request.left_out), remark="\n".join(remarks))

    def _is_held_by_code(self, request: Request) -> bool:
        """Whether the developer's gate asked for this approval, rather than a rule alone."""
        has_other_cause = request.rules or request.may_have_run
        return self._gate is not _NO_GATE and (
            not has_other_cause or self._evaluation(request.raw_arguments).asks()
        )

    def _enter_read(self, shown: dict[str, Any], left_out: Collection[str]) -> Outcome:
        if fault := self._reading.fault:
            if self._has_begun:
                raise cannot_replay(self._step.key, self.name, fault)
            return self._not_run(fault)
        return self._enter(shown, defaults.for_tool(self._activity, self._reading, shown, left_out))

    def _enter(self, shown: dict[str, Any], passed: dict[str, Any]) -> Outcome:
        scope = self._scope
        self._show(shown)
        steps.enter_body(scope)
        scope.call, scope.permits = self._call(shown), [self._gate]
        try:
            result = self._invoke(passed)
        except Exception as error:
            logger.warning("%s raised:\n%s", self.name, logs.masked(traceback.format_exc()))
            return steps.outcome_of_error(self._attempt, error)
        finally:
            scope.permits = []
        return Outcome(result)

    def _not_run(self, why: str, feedback: str = "") -> Outcome:
        self._step.shown.update(failed=True, not_run=True)
        told = f"This call was not run. {why}" + (f"\nFeedback: {feedback}" if feedback else "")
        return Outcome(self._attempt.results.notice(told), is_refusal=True)

    def _call(self, args: dict[str, Any]) -> Call:
        if self._repeats:
            return self._repeats._call(args)
        run = self._attempt.run
        key = str(uuid.uuid5(run.pk, self._scope.key))
        return Call(
            deepcopy(args), self._activity.tool_name, self._activity.name, deepcopy(run.raw_context), key
        )

    def _show(self, args: dict[str, Any]) -> None:
        try:
            check_json(args, "arguments")
            self._attempt.learn_credentials(args)
            self._step.shown["arguments"] = masking.mask(args, self._redact, ())
        except Invalid:
            self._step.shown.pop("arguments", None)


def _was_approved(request: Request) -> bool:
    """Whether people approved arguments that the tool accepts."""
    return request.status == RequestStatus.APPROVED and not (request.stale or request.automatic)


def _spelled(args: dict[str, Any], name: str) -> str:
    return json.dumps(args[name], ensure_ascii=False) if name in args else "nothing"
