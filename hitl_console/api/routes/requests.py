"""Routes for listing, reading and deciding requests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial, reduce
from operator import or_
from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from hitl_console.accounts.actors import Actor
from hitl_console.api.asgi.long_polls import keep_waiting
from hitl_console.api.common.auth import ApiRequest
from hitl_console.api.common.idempotency import IdempotencyKey, create_idempotently
from hitl_console.api.common.inputs import Input, Wait, example
from hitl_console.api.common.outputs import serialize
from hitl_console.api.common.pagination import Page, Paging, get_page
from hitl_console.api.common.query_params import text_filter
from hitl_console.base.values import clean_name
from hitl_console.core import access, evidence, models, overdue, parts
from hitl_console.core.evidence import images
from hitl_console.core.models import Kind, RequestStatus, Risk
from hitl_console.core.outside import askers, reports
from hitl_console.core.requests import counting, deadlines, deciding, progress, revealing, stages, teamwork
from hitl_console.core.rules import policy

router = Router(tags=["Requests"], by_alias=True)
_PICTURE = {"content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}


class Decision(Input):
    model_config = example(action="deny", version=1, feedback="Suggest the Westin.")

    action: str = Field(
        json_schema_extra={"enum": [name for kind in access.ACTIONS.values() for name in kind]}
    )
    version: int = Field(description="The version that the person saw.")
    feedback: str | None = Field(None, description="The agent gets it word for word.")
    note: str | None = Field(None, description="For the record. The agent never gets it.")
    arguments: dict[str, Any] | None = Field(None, description="With `approve`: all arguments, as edited.")
    answer: Any = Field(None, description="With `answer`: text, a choice, or the form's fields.")
    standing: bool | None = Field(
        None, description="With `approve`: also allow this activity for the rest of the run."
    )
    for_session: Literal["call", "tool"] | None = Field(
        None, description="With `approve`: also allow this exact call, or this tool, in its coding session."
    )


class NewComment(Input):
    model_config = example(text="I have asked the courier.")

    text: str


class Assignment(Input):
    model_config = example(user="olive")

    user: str | None = Field(description="The name of someone who may decide it, or null for nobody.")


class RequestFilter(Paging):
    status: RequestStatus | None = None
    run_id: UUID | None = None
    agent: str = text_filter()
    tool: str = text_filter("`Tool` or `Tool.activity`.")
    kind: Kind | None = None
    assignee: str = text_filter("A user's name.")


class Vote(BaseModel):
    user: str
    action: str
    version: int
    teams: list[str] = Field(description="Those of the stages that it counts for.")
    via: str = Field(description="`page`, `token`, `command` or `slack`.")
    feedback: str
    note: str | None = Field(description="Null for a reader who is only a requester.")
    created_at: datetime


class Stage(BaseModel):
    teams: list[str] = Field(description="Any one of them will do. Empty if any operator may decide.")
    min_approvals: int
    approvals: int = Field(description="How many votes count for it.")
    status: models.StageStatus


class Comment(BaseModel):
    id: int
    user: str
    via: str
    text: str
    created_at: datetime


class Execution(BaseModel):
    status: models.ActionStatus
    result: str | None


class Request(BaseModel):
    id: UUID
    run_id: UUID | None
    agent: str
    on_behalf_of: str
    context: dict[str, Any]
    kind: Kind
    status: RequestStatus
    version: int
    tool: str
    activity: str
    summary: str
    preview: str
    evidence: list[dict[str, Any]] = Field(
        description="Masked. An image has `url`, `width` and `height` in place of its `data`."
    )
    evidence_stale: bool = Field(description="Whether the evidence was made before the latest edit.")
    arguments: dict[str, Any]
    original_arguments: dict[str, Any] | None = Field(description="Null unless a person edited them.")
    left_out: list[str] = Field(description="The arguments that hold a default, as the model left them out.")
    schema_: dict[str, Any] | None = Field(alias="schema", description="Of the edit or the answer.")
    concealed: list[str] = Field(
        description="Where a credential or a match of a redacted value is masked. Reveal before you approve."
    )
    may_have_run: bool = Field(
        description="The database was restored from a copy in which this call, or its run, was unfinished."
    )
    risk: Risk
    team: str | None = Field(description="Of the first open stage. `(admins)` if only admins may decide.")
    min_approvals: int = Field(description="Of the first open stage.")
    stages: list[Stage] = Field(description="In the order in which they open.")
    votes: list[Vote] = Field(description="Those that still count. On a recovery they may conflict.")
    assignee: str | None = Field(description="Also null for a reader who is only a requester.")
    comments: list[Comment] = Field(description="Empty for a reader who is only a requester.")
    feedback: str
    answer: Any
    execution: Execution
    created_at: datetime
    expires_at: datetime | None
    decided_at: datetime | None
    use_by: datetime | None = Field(
        description="When the approval becomes void, unless its action has started."
    )


class Revealed(BaseModel):
    arguments: dict[str, Any] = Field(description="Only those that were concealed.")
    summary: str | None
    preview: str | None
    choices: dict[str, Any] = Field(description="What each masked choice of a question stands for.")
    evidence: list[dict[str, Any]] = Field(description="Only the items that were concealed.")


class RequestPage(Page):
    items: list[Request]


@router.get("/requests", response=RequestPage)
def list_requests(request: ApiRequest, query: Query[RequestFilter]) -> RequestPage:
    overdue.settle_all()
    rows = access.visible_requests(request.auth).defer("raw_context", "before_edit", "transcript")
    if query.status:
        rows = rows.filter(status=query.status)
    if query.run_id:
        rows = rows.filter(run=query.run_id)
    if query.kind:
        rows = rows.filter(kind=query.kind)
    if query.assignee:
        rows = teamwork.assigned_to(request.auth, rows, clean_name(query.assignee, "assignee", required=True))
    if query.agent or query.tool:
        agent = clean_name(query.agent, "agent")
        rows = _filter_by_names(rows, agent and request.auth.acting_as(agent), clean_name(query.tool, "tool"))
    found, next_cursor = get_page(rows, query)
    parts.load(found, with_results=True)
    return RequestPage(items=_serialize_requests(request.auth, found), next_cursor=next_cursor)


@router.get("/requests/{request_id}", response=Request)
def get_request(request: ApiRequest, request_id: UUID, wait: Wait = 0) -> Request:
    """With `wait`, returns as soon as the request is not pending."""
    row = load_request(request.auth, request_id)
    if row.is_pending:
        keep_waiting(request, wait)
    return serialize_for_agent(request.auth, row)


@router.post("/requests/{request_id}/decision", response=Request)
def decide(request: ApiRequest, request_id: UUID, body: Decision) -> Request:
    """Cast your vote. The request stays pending until every stage is complete, or one person denies it."""
    return serialize_request(
        request.auth, deciding.decide(actor=request.auth, request_id=request_id, **body.to_kwargs())
    )


@router.post("/requests/{request_id}/reveal", response=Revealed)
def reveal(request: ApiRequest, request_id: UUID) -> Revealed:
    """See what `concealed` names. It takes the right to decide, and goes on the record."""
    revealed = revealing.reveal(actor=request.auth, request_id=request_id)
    return serialize(Revealed, revealed, evidence=_with_addresses(request_id, revealed.evidence))


@router.post("/requests/{request_id}/comments", response={201: Request})
def add_comment(
    request: ApiRequest,
    response: HttpResponse,
    request_id: UUID,
    body: NewComment,
    key: IdempotencyKey = None,
) -> Request:
    """Say something to your colleagues. It is no vote, and the agent never sees it."""
    add = partial(teamwork.add_comment, actor=request.auth, request_id=request_id, text=body.text)
    row = create_idempotently(request, response, key, add, load_request)
    response["Location"] = request.path.removesuffix("/comments")
    return serialize_request(request.auth, row)


@router.post("/requests/{request_id}/assign", response=Request)
def assign(request: ApiRequest, request_id: UUID, body: Assignment) -> Request:
    """Tell colleagues who has this. It changes nobody's right to decide."""
    deadlines.apply_due_of([request_id])
    row = teamwork.assign(actor=request.auth, request_id=request_id, user=body.user)
    return serialize_request(request.auth, row)


@router.get("/requests/{request_id}/images/{image_id}", openapi_extra={"responses": {200: _PICTURE}})
def get_image(request: ApiRequest, request_id: UUID, image_id: UUID) -> HttpResponse:
    """An image in the request's evidence."""
    return images.response_for(images.get_in_request(request.auth, request_id, image_id))


def load_request(actor: Actor, request_id: UUID) -> models.Request:
    """Return the request if the actor may see it, after applying any deadline that has passed."""
    deadlines.apply_due_of([request_id])
    row = access.get_request(actor, request_id, with_result=True)
    if row.action and row.action.report_by and reports.ask_about_unreported(request_id=request_id):
        row.refresh_from_db()
    return row


def serialize_request(actor: Actor, row: models.Request) -> Request:
    return _serialize_requests(actor, [row])[0]


def serialize_for_agent(actor: Actor, row: models.Request) -> Request:
    """For the replies that an agent acts on. The token that made the request gets its real text."""
    reply = serialize_request(actor, row)
    if not askers.is_asker(actor, row):
        return reply
    real = askers.unmasked_fields(row)
    real["schema_"] = real.pop("schema")
    if row.action and row.action.raw_result is not None:
        real["execution"] = Execution(status=reply.execution.status, result=row.action.raw_result)
    if "evidence" in real:
        real["evidence"] = _with_addresses(row.pk, real["evidence"])
    return reply.model_copy(update=real)


def _filter_by_names(rows: QuerySet[models.Request], agent: str, tool: str) -> QuerySet[models.Request]:
    """Keep the requests that a rule for this agent and tool would match.

    Names are compared in Python, because neither database ignores case in the same way as rules do.
    """
    rule = models.Rule(agent=agent, tool=tool)
    calls = rows.order_by().values_list("agent", "tool", "activity").distinct()
    covered = [call for call in calls if policy.covers(rule, *call)]
    if agent:
        rows = rows.filter(agent__in={name for name, _, _ in covered})
    if tool:
        activities = defaultdict(set)
        for _, name, activity in covered:
            activities[name].add(activity)
        conditions = (Q(tool=name, activity__in=names) for name, names in activities.items())
        rows = rows.filter(reduce(or_, conditions, Q(pk__in=[])))
    return rows


def _with_addresses(request_id: UUID, items: Iterable[evidence.Item]) -> list[evidence.Item]:
    folder = f"{settings.HITL_BASE_URL}/api/v1/requests/{request_id}/images"
    return [{**item, "url": f"{folder}/{item['id']}"} if item["type"] == "image" else item for item in items]


def _result_of(action: models.Action | None) -> str | None:
    if action and action.status in (models.ActionStatus.SKIPPED, models.ActionStatus.UNKNOWN):
        return action.void_because or None
    return action.result if action else None


def _votes_on(rows: Sequence[models.Request]) -> Iterable[models.Vote]:
    if len(rows) == 1:
        return counting.cast_votes(rows[0])
    return models.Vote.objects.filter(request__in=rows, void=False).select_related("user")


def _serialize_requests(actor: Actor, rows: Sequence[models.Request]) -> list[Request]:
    votes: dict[UUID, list[models.Vote]] = defaultdict(list)
    for vote in _votes_on(rows):
        votes[vote.request_id].append(vote)
    for row in rows:
        votes[row.pk] = progress.bring_up_to_date(row, votes[row.pk])
    items, comments = evidence.items_of_each(rows), teamwork.comments_on(actor, rows)
    assignees = teamwork.assignee_names(rows) if access.sees_notes(actor) else {}
    return [
        serialize(
            Request,
            row,
            team=row.team or None,
            stages=stages.described(row),
            evidence=_with_addresses(row.pk, items.get(row.pk, ())),
            evidence_stale=row.has_stale_evidence,
            assignee=assignees.get(row.assignee_id),
            comments=[serialize(Comment, each, user=each.user.username) for each in comments[row.pk]],
            concealed=revealing.concealed_in(row).places,
            votes=[
                serialize(
                    Vote,
                    vote,
                    user=vote.user.username,
                    teams=progress.teams_counted_for(row, vote),
                    note=vote.note if access.sees_notes(actor) else None,
                )
                for vote in votes[row.pk]
            ],
            execution=Execution(status=models.ActionStatus(row.action_status), result=_result_of(row.action)),
        )
        for row in rows
    ]
