"""Routes for starting, reading, cancelling and retrying runs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseBase
from ninja import Header, Query, Router
from pydantic import BaseModel, Field

from hitl_console.accounts.actors import Actor
from hitl_console.api.asgi.long_polls import keep_waiting
from hitl_console.api.common import streams
from hitl_console.api.common.auth import ApiRequest
from hitl_console.api.common.customers import OnBehalfOf, customer_in
from hitl_console.api.common.idempotency import IdempotencyKey, create_idempotently
from hitl_console.api.common.inputs import Input, Wait, example
from hitl_console.api.common.outputs import serialize
from hitl_console.api.common.pagination import Page, Paging, get_page
from hitl_console.api.common.query_params import text_filter
from hitl_console.api.common.rate_limit import count_creation
from hitl_console.api.common.tracing import CallersTrace
from hitl_console.base.errors import Invalid
from hitl_console.base.values import clean_name, normalized
from hitl_console.core import access, models, overdue, runs, shared_runs
from hitl_console.core.models import RunStatus
from hitl_console.core.requests import deadlines
from hitl_console.core.runs import customers

router = Router(tags=["Runs"])


class NewRun(Input):
    model_config = example(agent="hotel", input="Book the Hilton")

    agent: str | None = Field(None, description="Required, unless the token is for one agent.")
    input: str | None = Field(None, description="Without one, the structure runs with no arguments.")
    context: dict[str, Any] | None = Field(None, description="Operators and rules see it; the model never.")
    on_behalf_of: str | None = None
    conversation_id: UUID | None = Field(None, strict=False, description="From an earlier run of yours.")
    while_waiting: bool | None = Field(None, description="Take it although earlier turns have not ended.")


class RunFilter(Paging):
    status: RunStatus | None = None
    agent: str = text_filter()
    conversation_id: UUID | None = None
    on_behalf_of: str = text_filter("Compared exactly.")


class Run(BaseModel):
    id: UUID
    agent: str
    status: RunStatus
    input: str
    context: dict[str, Any]
    conversation_id: UUID
    pending_requests: list[UUID]
    output: str | None
    output_cut_short: bool = Field(description="The token limit ended a reply that the output comes from.")
    error: str | None
    created_at: datetime
    finished_at: datetime | None


class RunPage(Page):
    items: list[Run]


@router.post("/runs", response={201: Run})
def start_run(
    request: ApiRequest,
    response: HttpResponse,
    body: NewRun,
    trace: Header[CallersTrace],
    key: IdempotencyKey = None,
) -> Run:
    """Queue a run. 409 `conversation_busy` names the run that still occupies the conversation."""
    if body.agent is None and not request.auth.agents:
        raise Invalid("invalid", "agent: Field required.", fields={"agent": "Field required."})

    def start() -> models.Run:
        count_creation(request.auth)
        return runs.start_run(actor=request.auth, trace_headers=dict(trace), **body.to_kwargs())

    return _serialize_runs(
        request.auth, [create_idempotently(request, response, key, start, access.get_run)]
    )[0]


@router.get("/runs", response=RunPage)
def list_runs(request: ApiRequest, query: Query[RunFilter]) -> RunPage:
    overdue.settle_all()
    rows = access.visible_runs(request.auth).defer("raw_input", "raw_context", "raw_output", "secrets")
    if query.status:
        rows = rows.filter(status=query.status)
    if query.conversation_id:
        rows = rows.filter(conversation_id=query.conversation_id)
    if customer := clean_name(query.on_behalf_of, "on_behalf_of"):
        rows = rows.filter(customers.runs_for(request.auth, customer))
    if agent := clean_name(query.agent, "agent"):
        agent = request.auth.acting_as(agent)
        names = rows.order_by().values_list("agent", flat=True).distinct()
        rows = rows.filter(agent__in=[name for name in names if normalized(name) == normalized(agent)])
    found, next_cursor = get_page(rows, query)
    return RunPage(items=_serialize_runs(request.auth, found), next_cursor=next_cursor)


@router.get("/runs/{run_id}", response=Run)
def get_run(request: ApiRequest, run_id: UUID, wait: Wait = 0) -> Run:
    """With `wait`, returns as soon as the run has ended, or is `waiting` with pending requests."""
    deadlines.apply_due_of([run_id])
    row = access.get_run(request.auth, run_id)
    [run] = _serialize_runs(request.auth, [row])
    if row.is_active and not (run.status == RunStatus.WAITING and run.pending_requests):
        keep_waiting(request, wait)
    return run


@router.get("/runs/{run_id}/events", openapi_extra=streams.DOCUMENTED)
def stream_run(
    request: ApiRequest, run_id: UUID, header: OnBehalfOf = None, after: streams.LastEventId = None
) -> HttpResponseBase:
    """What the run says to its customer, until it ends or asks them. For another customer's run, 404."""
    customer = customer_in(header)
    run = customers.get_streamed_run(request.auth, run_id, customer)
    ids = {"thread_id": str(run.conversation_id), "run_id": str(run.pk)}
    return streams.stream_to_token(request, run, customer, after=after or "", **ids)


@router.post("/runs/{run_id}/cancel", response=Run)
def cancel_run(request: ApiRequest, run_id: UUID) -> Run:
    """Its pending requests are cancelled. An action that has started still finishes."""
    return _serialize_runs(request.auth, [runs.cancel_run(actor=request.auth, run_id=run_id)])[0]


@router.post("/runs/{run_id}/retry", response=Run)
def retry_run(request: ApiRequest, run_id: UUID) -> Run:
    """Go on with a failed or cancelled run, repeating nothing that finished."""
    return _serialize_runs(request.auth, [runs.retry_run(actor=request.auth, run_id=run_id)])[0]


def _serialize_runs(actor: Actor, rows: Sequence[models.Run]) -> list[Run]:
    pending: dict[UUID | None, list[UUID]] = defaultdict(list)
    shared_runs.withhold(actor, rows)
    requests = access.visible_requests(actor).filter(
        run__in=[row for row in rows if row.is_active], decided_at=None
    )
    for run_id, request_id in requests.order_by("created_at", "pk").values_list("run", "pk"):
        pending[run_id].append(request_id)
    return [serialize(Run, row, pending_requests=pending[row.pk]) for row in rows]
