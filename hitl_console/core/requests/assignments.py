"""Who a request is assigned to, and when that ends by itself. The verbs for people are in `teamwork`."""

from dataclasses import replace

from hitl_console.accounts.actors import SYSTEM, Actor, actor_for
from hitl_console.accounts.models import User
from hitl_console.base import sql
from hitl_console.core import access
from hitl_console.core.events import record
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Request, RequestStatus, Vote
from hitl_console.core.requests import counting

# These kinds do not start with `request.`, because webhooks carry those, and an agent may receive webhooks.
ASSIGNED, UNASSIGNED, COMMENTED = TEAMWORK_EVENTS = ("assignment.made", "assignment.ended", "comment.added")


def set_assignee(request: Request, author: Actor, user: User | None, because: str = "") -> None:
    """Change the assignee of the locked request."""
    before, request.assignee = request.assignee, user
    if user != before:
        sql.update(request, "assignee")
        data = {
            "summary": request.summary,
            "assignee": user and user.username,
            "was_with": before and before.username,
            "because": because,
        }
        record(ASSIGNED if user else UNASSIGNED, author, request, data)


def end(request: Request, because: str) -> None:
    if request.assignee_id and request.is_pending:
        set_assignee(request, SYSTEM, None, because)


def may_have(actor: Actor, request: Request, votes: list[Vote] | None = None) -> bool:
    """Whether this operator's vote would bring the request closer to its end."""
    if not access.may_be_assigned(actor, request):
        return False
    if not request.takes_several:
        return True
    votes = counting.cast_votes(request) if votes is None else votes
    at_a_page = replace(actor, may_approve_high_risk=True)
    return any(
        counting.why_useless(request, counting.count(request, action, votes), at_a_page, action) is None
        for action in {vote.action for vote in votes} or access.actions_on(request)[:1]
    )


def end_if_lapsed(request: Request) -> None:
    """Call this after any change to who may decide the locked request."""
    if (user := request.assignee) and not may_have(actor := actor_for(user, "page"), request):
        may_decide = access.may_be_assigned(actor, request)
        end(
            request,
            f"{actor.name}{'’s vote is not needed now' if may_decide else ' may no longer decide it'}.",
        )


def end_lapsed_of(user: User) -> None:
    """Runs in the transaction that changes the user's access."""
    held = Request.objects.filter(assignee=user, status=RequestStatus.PENDING).order_by("created_at")
    for request_id in list(held.values_list("pk", flat=True)):
        end_if_lapsed(lock_request(request_id))
