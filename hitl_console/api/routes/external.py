"""Routes for agents that run elsewhere.

They are added to the router in `requests`, because both use the path /requests and a path can belong to only
one router.
"""

from typing import Any, Literal
from uuid import UUID

from django.http import HttpResponse
from ninja import Header
from pydantic import Field

from hitl_console.accounts.actors import Actor
from hitl_console.api.common.auth import ApiRequest
from hitl_console.api.common.idempotency import IdempotencyKey, create_idempotently
from hitl_console.api.common.inputs import Input, Seconds, duration, example
from hitl_console.api.common.rate_limit import count_creation
from hitl_console.api.common.tracing import CallersTrace
from hitl_console.api.routes.requests import (
    Request,
    load_request,
    router,
    serialize_for_agent,
    serialize_request,
)
from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.core import evidence, models, restores
from hitl_console.core.outside import askers, asking, claims, reports
from hitl_console.core.terms import declared_terms

_TAGS = ["Agents that run elsewhere"]
_TERMS = ("risk", "team", "min_approvals", "stages")
_NOT_PASSED_ON = (*_TERMS, "expires_in", "use_within", "schema_", "transcript", "evidence", "when")
_ONLY_FOR_APPROVALS = (
    "min_approvals",
    "stages",
    "use_within",
    "editable",
    "left_out",
    "rejoin",
    "needs_named_rule",
    "claim",
)


class Message(Input):
    role: str = Field(description="Who spoke, such as `user`, `assistant` or `tool`.")
    text: str


class NewStage(Input):
    team: str | None = Field(None, description="Default: any operator.")
    min_approvals: int | None = None


class NewRequest(Input):
    model_config = example(
        tool="refund", arguments={"order": "A-1001", "amount": 120}, summary="Refund {amount} on {order}"
    )

    kind: Literal["approval", "question"] | None = Field(None, description="Default: `approval`.")
    tool: str | None = Field(None, description="An approval needs it.")
    arguments: dict[str, Any] | None = Field(None, description="An approval needs them.")
    schema_: dict[str, Any] | None = Field(
        None, alias="schema", description="JSON Schema for edits, or of the answer."
    )
    context: dict[str, Any] | None = Field(None, description="Operators and rules see it.")
    transcript: list[Message] | None = Field(None, description="The conversation so far.")
    activity: str | None = None
    agent: str | None = Field(
        None, description="What pages and rules call the agent. Default: the token's one agent, or your name."
    )
    on_behalf_of: str | None = None
    when: bool | None = Field(None, description="Only `true`: a caller cannot waive its own approval.")
    summary: str | None = Field(None, description="For a question, the question.")
    preview: str | None = None
    evidence: list[dict[str, Any]] | None = Field(
        None,
        description="Items to show under the call. Each has a `type`, an optional `title`, and: for `diff`, "
        "`before` and `after`; for `table`, `columns` and `rows`; for `text`, `text`; for `link`, `url`; for "
        "`image`, `media_type` and `data` in base64.",
    )
    risk: str | None = Field(None, description="`low`, `medium` (the default) or `high`.")
    team: str | None = None
    min_approvals: int | None = None
    stages: list[NewStage] | None = Field(
        None, description="Who approves, in this order. It excludes `team` and `min_approvals`."
    )
    expires_in: Seconds | None = None
    use_within: Seconds | None = Field(
        None, description="The approval is void if `start` comes later than this."
    )
    editable: bool | list[str] | None = None
    redact: list[str] | None = None
    left_out: list[str] | None = Field(None, description="The arguments that only hold their defaults.")
    needs_named_rule: bool | None = Field(
        None, description="Only an allow rule that names this very tool and activity can approve the call."
    )
    rejoin: bool | None = Field(
        None, description="Give back the request of the same call, unless `start` has told you its outcome."
    )
    claim: str | None = Field(
        None,
        min_length=16,
        description="If a rule approves the call, also `start` it with this claim. Act if the reply's "
        "`execution.status` is `running`.",
    )


class Start(Input):
    model_config = example()

    claim: str | None = Field(
        default=None,
        min_length=16,
        description="A random value, kept in memory only. If the reply is lost, repeat the call with it.",
    )


class Release(Input):
    model_config = example(claim="the claim that start was sent", reason="The caller had left.")

    claim: str = Field(min_length=16, description="The one that `start` was sent.")
    reason: str | None = None


class Finish(Input):
    model_config = example(status="succeeded", result="Refunded.")

    status: Literal["succeeded", "failed", "skipped", "unknown"] | None = Field(
        default="succeeded",
        description="`skipped` if it never ran and never will, or `unknown` if you cannot tell how it ends. "
        "The result then says why.",
    )
    result: Any = Field(default=None, description="Text, or any JSON, which is kept as text.")
    arguments: dict[str, Any] | None = Field(
        default=None, description="What really ran. If that is not what was approved, people are alerted."
    )


class Withdrawal(Input):
    model_config = example(reason="The customer changed their mind.")

    reason: str | None = None


@router.post("/requests", response={201: Request}, tags=_TAGS)
def create_request(
    request: ApiRequest,
    response: HttpResponse,
    body: NewRequest,
    trace: Header[CallersTrace],
    key: IdempotencyKey = None,
) -> Request:
    """Ask for an approval or an answer that belongs to no run. A rule may decide an approval at once."""
    _check_kind(body)
    if body.when is False:
        message = (
            "A caller cannot waive its own approval. Send no request, or have an admin add an allow rule."
        )
        raise invalid_field("when", message)
    items = evidence.clean(body.evidence)
    if body.claim:
        restores.notice()

    made: list[models.Request] = []

    def ask() -> models.Request:
        count_creation(request.auth)
        stated = {name: value for name, value in body.to_kwargs().items() if name in _TERMS}
        stated["stages"] = body.stages and [stage.to_kwargs() for stage in body.stages]
        row = asking.ask(
            actor=request.auth,
            terms=declared_terms(
                expires_in=duration(body.expires_in), use_within=duration(body.use_within), **stated
            ),
            schema=body.schema_,
            transcript=[message.model_dump() for message in body.transcript or ()],
            evidence=items,
            trace_headers=dict(trace),
            **body.to_kwargs(exclude=_NOT_PASSED_ON),
        )
        made.append(row)
        return row

    def find(actor: Actor, request_id: UUID) -> models.Request:
        # One that was started with its creation has no deadline to apply, and its agent is waiting.
        is_started = made and made[0].action_status == models.ActionStatus.RUNNING
        return made[0] if is_started else load_request(actor, request_id)

    # A conversation may have grown by the time its agent comes back for the same request. And its
    # client may have been upgraded to one that sends `left_out`.
    row = create_idempotently(request, response, key, ask, find, ignored=["transcript", "left_out"])
    if body.claim:
        claims.require_own_start(row, body.claim)
    askers.join(request.auth, row)
    return serialize_for_agent(request.auth, row)


@router.post("/requests/{request_id}/start", response=Request, tags=_TAGS)
def start_action(request: ApiRequest, request_id: UUID, body: Start = Start()) -> Request:  # noqa: B008
    """Use the approval, once. Act only on a 200, and with the reply's `arguments`."""
    return serialize_for_agent(
        request.auth, claims.start(actor=request.auth, request_id=request_id, claim=body.claim)
    )


@router.post("/requests/{request_id}/release", response=Request, tags=_TAGS)
def release_approval(request: ApiRequest, request_id: UUID, body: Release) -> Request:
    """Give the approval back, if you sent `start` and then did not act. It can be used with a new claim."""
    return serialize_request(
        request.auth, claims.release(actor=request.auth, request_id=request_id, **body.to_kwargs())
    )


@router.post("/requests/{request_id}/finish", response=Request, tags=_TAGS)
def finish_action(request: ApiRequest, request_id: UUID, body: Finish = Finish()) -> Request:  # noqa: B008
    """Report the result, for the history."""
    if body.status == "skipped":
        row = reports.skip(actor=request.auth, request_id=request_id, reason=body.result)
    elif body.status == "unknown":
        row = reports.lose_track(
            actor=request.auth, request_id=request_id, reason=body.result, arguments=body.arguments
        )
    else:
        failed = body.status == "failed"
        row = reports.finish(
            actor=request.auth,
            request_id=request_id,
            failed=failed,
            result=body.result,
            arguments=body.arguments,
        )
    return serialize_request(request.auth, row)


@router.post("/requests/{request_id}/cancel", response=Request, tags=_TAGS)
def withdraw_request(request: ApiRequest, request_id: UUID, body: Withdrawal = Withdrawal()) -> Request:  # noqa: B008
    """Withdraw a pending request, or give up an approval that was not used."""
    return serialize_request(
        request.auth, claims.withdraw(actor=request.auth, request_id=request_id, **body.to_kwargs())
    )


def _check_kind(body: NewRequest) -> None:
    given = body.to_kwargs()
    if body.kind == "question":
        faults = {name: "A question does not take this." for name in _ONLY_FOR_APPROVALS if name in given}
    else:
        faults = {name: "Field required" for name in ("tool", "arguments") if name not in given}
    if faults:
        raise Invalid("invalid", " ".join(f"{name}: {text}" for name, text in faults.items()), fields=faults)
