"""Waits in the middle of a tool: `confirm`, `ask` and `publish_and_wait`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from hitl_console.base.errors import Invalid
from hitl_console.base.values import check_json, digest, dump_json
from hitl_console.core import masking
from hitl_console.core.drafts import Draft
from hitl_console.core.models import Request, RequestStatus, Risk, Source
from hitl_console.core.requests import closing, proposals
from hitl_console.core.terms import Terms
from hitl_console.engine import codec, json_schemas, steps
from hitl_console.engine.attempts import places
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import RunFailure
from hitl_console.engine.gates import faults
from hitl_console.engine.gates.calls import DENIED_ENOUGH
from hitl_console.engine.gates.options import evidence_for
from hitl_console.engine.outcomes import Decision, RequestExpired
from hitl_console.engine.waits import AlreadyAsked, open_request, wait_for

T = TypeVar("T")

_CHANGES_BEFORE_FAILING = 3


class _Forbidden(RuntimeError):
    """A rule now denies the call that this wait is in."""


def confirm(outer: Scope, summary: str, details: Any, terms: Terms, evidence: Any = None) -> Decision:
    details = to_jsonable_python(details, fallback=str)
    draft = Draft(Source.CONFIRM, str(summary), terms, reason="The tool asks before it goes on.")
    if isinstance(details, str):
        draft = replace(draft, preview=details)
    elif details is not None:
        draft = replace(draft, arguments=details if isinstance(details, dict) else {"details": details})
    with _place_for(outer, draft).entered() as scope:
        wait = _Wait(scope, draft, evidence=evidence)
        if not scope.attempt.latest(scope.key) and scope.attempt.was_denied_enough(wait.digest):
            return Decision(False, DENIED_ENOUGH)
        try:
            request, _ = wait.decided(lambda _: None)
        except (_Forbidden, AlreadyAsked) as refusal:
            return Decision(False, str(refusal))
        return Decision(
            request.status == RequestStatus.APPROVED, request.raw_feedback, request.decided_by or None
        )


def ask(
    outer: Scope,
    question: str,
    choices: Sequence[str] | None,
    form: type[BaseModel] | None,
    terms: Terms,
    *,
    for_requester: bool,
) -> Any:
    schema: dict[str, Any] = (
        {"type": "string", "enum": list(dict.fromkeys(choices))} if choices else {"type": "string"}
    )
    draft = Draft(
        Source.ASK,
        str(question),
        terms,
        schema=json_schemas.of_model(form) if form else schema,
        for_requester=for_requester,
    )

    def parse(request: Request) -> Any:
        answer = request.raw_answer
        if form:
            return _filled(scope, form, request)
        # Requests stored by version 0.1 hold the masked choice.
        masked = (c for c in choices or () if masking.scrub(c, outer.attempt.secrets) == answer)
        return answer if answer in (choices or ()) else next(masked, answer)

    with _place_for(outer, draft).entered() as scope:
        return _Wait(scope, draft, lambda answer: form and _validated(form, answer)).answer(parse)


def ask_about_event(
    outer: Scope,
    summary: str,
    values: dict[str, Any],
    form: type[BaseModel],
    terms: Terms,
    *,
    announce: Callable[[], None],
    parse: Callable[[BaseModel], T],
) -> T:
    """`announce` is called when the event is first asked about, and not on a replay."""
    draft = Draft(Source.EVENT, summary, terms, arguments=values, schema=json_schemas.of_model(form))
    with _place_for(outer, draft).entered() as scope:
        if not scope.attempt.latest(scope.key):
            announce()
        wait = _Wait(scope, draft, lambda answer: parse(_validated(form, answer)))
        return wait.answer(lambda request: parse(_filled(scope, form, request)))


def _place_for(outer: Scope, draft: Draft) -> Scope:
    asked = [draft.source, draft.summary, draft.preview, draft.arguments, draft.schema]
    return places.take(outer, "w", "the same question", lambda: ascii(asked))


def _filled(wait: Scope, form: type[BaseModel], request: Request) -> BaseModel:
    """The answer as an instance of the form.

    It is journaled, as validators and defaults may depend on files, the clock or chance.
    """
    scope = wait.child(f"answer{request.round}")
    if state := steps.recall(scope):
        return codec.restore_model(form, state)
    filled = _validated(form, request.raw_answer)
    steps.keep(scope, "an answer", filled.__getstate__())
    return filled


def _validated(form: type[BaseModel], answer: Any) -> BaseModel:
    # As JSON, since only then does a strict form accept text for a date.
    return form.model_validate_json(dump_json(answer))


class _Wait:
    def __init__(
        self, scope: Scope, draft: Draft, validate: Callable[[Any], object] = bool, evidence: Any = None
    ) -> None:
        """`validate` raises for a proposed answer that the tool could not use."""
        self._scope, self._attempt, self._validate = scope, scope.attempt, validate
        self._call = scope.enclosing_call()
        if self._call:
            draft = replace(draft, tool=self._call.tool, activity=self._call.activity)
        try:
            check_json([draft.arguments, draft.schema], "details")
        except Invalid as problem:
            raise ValueError(problem.message) from None
        # A list of evidence is part of what is asked. A function is called only when a request is made.
        self._make_evidence = evidence if callable(evidence) else None
        self._draft = draft if self._make_evidence else self._with_evidence(draft, evidence)
        listed = [to_jsonable_python(item, bytes_mode="hex") for item in self._draft.evidence]
        asked = [draft.summary, draft.preview, draft.arguments, draft.schema]
        self.digest = digest([draft.source, draft.tool, draft.activity, *asked, *listed])

    def _with_evidence(self, draft: Draft, option: Any) -> Draft:
        items, fault = evidence_for(option, self._call)
        if not fault:
            return replace(draft, evidence=items)
        reason = f"{draft.reason} Its evidence could not be made, so this counts as high risk: {fault}."
        return replace(draft, reason=reason, terms=replace(draft.terms, risk=Risk.HIGH))

    def _open(self, because: str) -> Request:
        draft = self._with_evidence(self._draft, self._make_evidence) if self._make_evidence else self._draft
        if because:
            draft = replace(draft, reason=f"Asked again. {because} {draft.reason}".strip())
        return open_request(self._scope, draft, self.digest)

    def answer(self, parse: Callable[[Request], T]) -> T:
        request, answer = self.decided(parse)
        if request.status == RequestStatus.EXPIRED:
            why = request.closed_because.removesuffix(".") or "Nobody answered before the deadline"
            raise RequestExpired(f"{why}: {self._draft.summary}")
        return answer

    def decided(self, parse: Callable[[Request], Any]) -> tuple[Request, Any]:
        """Wait for a usable decision, and use it up. Gives the request and its parsed answer."""
        decision = self._settle(parse)
        self._attempt.require_fresh_lease(in_action=self._scope.in_action)
        return decision

    def _settle(self, parse: Callable[[Request], Any]) -> tuple[Request, Any]:
        attempt, because = self._attempt, self._set_aside_if_changed()
        while True:
            request = attempt.latest(self._scope.key)
            if request is None or because or request.is_void:
                request, because = self._open(because), ""
            request = wait_for(self._scope, request)
            if request.status in (RequestStatus.DENIED, RequestStatus.EXPIRED):
                return request, None
            if request.is_being_checked:
                errors = faults.faults_in(self._validate, proposals.value_of(request))
                attempt.remember(attempt.store(proposals.settle, attempt.lease, request.pk, errors))
                continue
            if request.is_void:
                continue
            try:
                answer = parse(request)
            except Exception as error:
                because = self._set_aside(
                    request, f"The tool refused the answer: {faults.as_text(faults.faults_of(error))}"
                )
                continue
            if not (because := self._start(request)):
                return request, answer

    def _start(self, request: Request) -> str:
        """Arm the call's marker, as its code will now act on the decision.

        Gives the reason if that is not allowed, or "".
        """
        if request.source == Source.ASK:
            return ""
        self._scope.checkpoint()
        obstacle = self._scope.markers()[0].start(
            request, self._call.args if self._call else None, in_action=self._scope.in_action
        )
        if obstacle and obstacle.forbids:
            raise _Forbidden(obstacle.reason)
        return obstacle.reason if obstacle else ""

    def _set_aside_if_changed(self) -> str:
        rounds = self._attempt.rounds[self._scope.key]
        if not rounds or rounds[-1].digest == self.digest:
            return ""
        changes = 1 + sum(one.digest != other.digest for one, other in pairwise(rounds))
        if changes >= _CHANGES_BEFORE_FAILING:
            raise RunFailure(
                f"{rounds[-1].call_name or 'A task'} asks something different each time it resumes (step "
                f"{self._scope.key}), so no answer can be used. Compute random, timed or fetched values "
                "inside step(name, fn), which keeps them."
            )
        return self._set_aside(
            rounds[-1], "The tool asked something else when it resumed, so the answer was not used."
        )

    def _set_aside(self, request: Request, because: str) -> str:
        self._attempt.store(closing.set_aside, self._attempt.lease, request.pk, because)
        self._attempt.reread(request)
        return because
