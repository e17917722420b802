"""The rows of the inbox's list, and its count.

A row looks the same to everyone, so it is rendered once however many people see it. The exception is a row
with an assignee or comments, which a requester gets without them.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import Any
from uuid import UUID

from django.db.models import Count, OuterRef, QuerySet, Subquery, TextField
from django.db.models.functions import Substr

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import User
from hitl_console.base import clock
from hitl_console.core import access, parts
from hitl_console.core.inbox import listing, snoozing
from hitl_console.core.models import Request, RequestStatus, Vote
from hitl_console.web.presenters import row_markup
from hitl_console.web.rendering.escaping import spell_out_hidden

_MAX_COUNTED = 999
# The columns that a row and the access checks read. The others can hold megabytes.
ROW_COLUMNS = (
    *("run", "owner", "on_behalf_of", "agent", "kind", "status", "version", "risk", "audience", "decided_by"),
    *("for_requester", "stale", "has_proposals", "created_at", "expires_at", "decided_at", "erased_at"),
    *("assignee", "comment_count", "fingerprint", "use_within", "forbid_self_approval", "raw_on_behalf_of"),
    *("tool", "activity", "mcp_server", "may_have_run", "source"),
)


def with_row_columns(requests: QuerySet[Request]) -> QuerySet[Request]:
    """Load only the columns that a row needs, and add its `headline`, `vote_count` and `assignee_name`."""
    votes = Vote.objects.filter(request=OuterRef("pk"), void=False).order_by().values("request")
    return requests.only(*ROW_COLUMNS).annotate(
        headline=Substr("summary", 1, row_markup.HEADLINE_CHARACTERS + 1, output_field=TextField()),
        vote_count=Subquery(votes.annotate(count=Count("pk")).values("count")),
        assignee_name=Subquery(User.objects.filter(pk=OuterRef("assignee")).order_by().values("username")),
    )


def render_rows(
    requests: Sequence[Any], *, with_teamwork: bool, back_at: Mapping[UUID, datetime] = MappingProxyType({})
) -> list[dict[str, Any]]:
    """Render requests that were loaded through `with_row_columns`. `back_at` is for snoozed ones."""
    lacking_approvers, now = understaffed(parts.load(requests)), clock.now()

    def row(request: Any) -> dict[str, Any]:
        urgent = snoozing.is_about_to_expire(request)
        return {
            "id": str(request.pk),
            "pending": request.is_pending,
            "title": spell_out_hidden(request.headline),
            "html": row_markup.render(
                request,
                teamwork=with_teamwork,
                understaffed=request in lacking_approvers,
                urgent=urgent,
                back_at=back_at.get(request.pk),
            ),
            # So that a page which shows an identical call can say at once that this one was decided.
            "call": None if request.is_pending else request.fingerprint,
            "age": (now - request.created_at).total_seconds(),
            # So that a page can tell whether to fetch its order and its menus again.
            "urgent": urgent,
            "risk": request.risk,
            "names": {"agent": request.agent, "tool": request.call_name},
        }

    return list(map(row, requests))


def understaffed(requests: Sequence[Request]) -> list[Request]:
    """Return the pending requests that too few people are allowed to approve."""
    # Any admin can decide a request that needs one ordinary approval, so users are loaded only for the
    # others.
    with_special_terms = [r for r in requests if r.is_pending and not r.terms.takes_one_plain_approval]
    deciders = access.potential_deciders() if with_special_terms else []
    return [request for request in with_special_terms if access.is_understaffed(request, deciders)]


def pending_counts(actors: Collection[Actor], snoozers: Collection[int]) -> dict[Actor, int]:
    """Count what waits in each actor's inbox. `snoozers` has the ids of the users who have something snoozed.

    Counting stops at `_MAX_COUNTED + 1`, which the page shows as "999+". Actors who have the same inbox share
    one query.
    """
    questions = Request.objects.filter(status=RequestStatus.PENDING, for_requester=True)
    with_own_inbox = {*snoozers, *questions.values_list("owner", flat=True).distinct()}
    counts: dict[Hashable, int] = {}

    def count(actor: Actor) -> int:
        inbox = (actor.roles, actor.teams, actor.user_id if actor.user_id in with_own_inbox else None)
        if inbox not in counts:
            counts[inbox] = listing.count(listing.Filter(actor), up_to=_MAX_COUNTED + 1)
        return counts[inbox]

    return {actor: count(actor) for actor in actors}
