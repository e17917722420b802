"""Taking a request, handing it over and commenting on it. None of it is a vote, or reaches the agent."""

from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from hitl_console.accounts.actors import Actor, actor_for
from hitl_console.accounts.models import Role, User
from hitl_console.base import limits, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, invalid_field
from hitl_console.base.values import clean_name, clean_text, normalized
from hitl_console.core import access, content
from hitl_console.core.events import record
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Comment, Request
from hitl_console.core.requests import assignments, closing, counting


def assign(*, actor: Actor, request_id: UUID, user: str | None, seen_with: str | None = None) -> Request:
    """Assign a pending request to the named user, or to nobody.

    `seen_with` is the assignee that the actor saw, or "" for nobody. It stops two people from both taking it.
    """
    name = None if user is None else normalized(clean_name(user, "user", required=True))
    # Before any lock, as the approval of an admin's change takes them the other way round.
    _require_may_assign(actor, access.get_request(actor, request_id))
    with transaction():
        # Locked, and before the request as in `change_user`, so that a loss of access cannot miss this.
        assignee = User.objects.select_for_update(no_key=True).filter(username=name).first() if name else None
        request = _lock_visible(actor, request_id)
        _require_may_assign(actor, request)
        closing.require_pending(request)
        if request.is_overdue:
            raise Conflict("request_expired", "This request has expired.")
        if name and not (assignee and assignments.may_have(actor_for(assignee, "page"), request)):
            raise invalid_field("user", f"{name} is not someone whose vote this needs.", "not_assignable")
        holder = request.assignee.username if request.assignee else ""
        if seen_with is not None and holder not in ("", seen_with, name):
            raise Conflict("already_assigned", f"This request has just gone to {holder}.")
        assignments.set_assignee(request, actor, assignee)
    return request


def _require_may_assign(actor: Actor, request: Request) -> None:
    if refusal := access.refusal_to_assign(actor, request):
        raise refusal


def add_comment(*, actor: Actor, request_id: UUID, text: str) -> Request:
    text = clean_text(text, "text", required=True)
    with transaction():
        request = _lock_visible(actor, request_id)
        actor.require(Role.OPERATOR, "Commenting")
        assert actor.user_id is not None
        if request.erased_at:
            raise Conflict("request_erased", "This request was erased, and takes no more comments.")
        if request.comment_count >= limits.COMMENTS_PER_REQUEST:
            message = f"This request has reached the limit of {limits.COMMENTS_PER_REQUEST} comments."
            raise Conflict("too_many_comments", message)
        text = content.shown(request, text)
        sql.insert([Comment(request=request, user_id=actor.user_id, via=actor.via, text=text)])
        request.comment_count += 1
        sql.update(request, "comment_count")
        record(assignments.COMMENTED, actor, request, {"summary": request.summary, "comment": text})
    return request


def assignable_names(actor: Actor, request: Request) -> list[str]:
    votes = counting.cast_votes(request)
    return sorted(
        each.name
        for each in access.colleagues_on(actor, request)
        if assignments.may_have(each, request, votes)
    )


def comments_on(actor: Actor, requests: Iterable[Request]) -> dict[UUID, list[Comment]]:
    """By request, those that the actor may read, oldest first."""
    found = defaultdict(list)
    if access.sees_notes(actor) and (ids := [request.pk for request in requests if request.comment_count]):
        for comment in Comment.objects.filter(request__in=ids).select_related("user"):
            found[comment.request_id].append(comment)
    return found


def assignee_names(requests: Iterable[Request]) -> dict[int | None, str]:
    """By user id. Show them only to someone who `access.sees_notes`."""
    ids = {request.assignee_id for request in requests if request.assignee_id}
    return dict(User.objects.filter(pk__in=ids).values_list("pk", "username")) if ids else {}


def assigned_to(actor: Actor, requests: QuerySet[Request], name: str | None) -> QuerySet[Request]:
    """Keep those of the named user, or of nobody. To someone who may not see assignments, there are none."""
    if not access.sees_notes(actor):
        return requests.none() if name else requests
    if not name:
        return requests.filter(assignee=None)
    user = User.objects.filter(username=normalized(name)).first()
    return requests.filter(assignee=user) if user else requests.none()


def _lock_visible(actor: Actor, request_id: UUID) -> Request:
    request = lock_request(request_id)
    access.require_visible(actor, request)
    return request
