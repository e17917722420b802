"""What a channel is told: about one request, or about many in a digest."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Case, Count, QuerySet, When
from django.utils.timesince import timeuntil

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.base import clock
from hitl_console.core import parts
from hitl_console.core.models import Kind, Request, Risk
from hitl_console.core.requests import progress
from hitl_console.notifications import early, links, outbox
from hitl_console.notifications.models import Delivery, Destination, Topic
from hitl_console.notifications.sanitizing import sanitize

_LISTED = 5
NEEDS: dict[str, str] = {
    Kind.APPROVAL: "Approval needed",
    Kind.QUESTION: "Answer needed",
    Kind.RECOVERY: "Action with no result",
}
# Most urgent first.
ALERTS: dict[str, str] = {Topic.EXPIRING: "About to expire", Topic.ESCALATED: "Escalated"}
_SHOWN = (
    "kind",
    "status",
    "summary",
    "run",
    "created_at",
    "agent",
    "mcp_server",
    "risk",
    "expires_at",
    "has_proposals",
    "rules",
)


@dataclass(frozen=True)
class Message:
    """Plain text. Each link is on a line of its own."""

    title: str
    body: str
    # The same with fewer requests listed, longest first, for a service that would cut a link in half.
    shorter_bodies: tuple[str, ...] = ()


def compose(destination: Destination, deliveries: QuerySet[Delivery]) -> Message:
    """Reads the requests as they are now, so what was redacted or erased since is not sent."""
    total = deliveries.aggregate(total=Count("request", distinct=True))["total"]
    headlines = _most_urgent(deliveries)
    if total == 1:
        [(request, headline)] = headlines.items()
        return Message(f"{headline}: {sanitize(early.summary_of(request), 150)}", _particulars(request))
    entries = [
        f"{headline}: {sanitize(early.summary_of(request), 80)}\n{_particulars(request)}"
        for request, headline in headlines.items()
    ]

    def listing(count: int) -> str:
        more = [f"And {total - count:,} more."] if total > count else []
        return "\n\n".join([links.inbox(), *entries[:count], *more])

    body, *shorter = map(listing, range(len(entries), 0, -1))
    return Message(_digest_title(destination, deliveries, total), body, tuple(shorter))


def _digest_title(destination: Destination, deliveries: QuerySet[Delivery], total: int) -> str:
    """Counts all that waits for this channel, and then what this digest is about."""
    still_open = outbox.open_requests_for(destination).exclude(expires_at__lte=clock.now())
    others = still_open.exclude(pk__in=deliveries.values("request"))
    waiting = total + others.count() - len(outbox.out_of_turn(destination, others))
    counts = dict(deliveries.values_list("topic").annotate(Count("pk")))
    title = f"{waiting:,} requests are waiting"
    if counts == {Topic.NEW: waiting}:
        return title
    words = {Topic.NEW: "new", **ALERTS}
    news = [f"{counts[topic]:,} {word.lower()}" for topic, word in words.items() if topic in counts]
    return f"{title}: {', '.join(news)}"


def _most_urgent(deliveries: QuerySet[Delivery]) -> dict[Request, str]:
    ranked = deliveries.order_by(
        Case(*(When(topic=topic, then=rank) for rank, topic in enumerate([*ALERTS, Topic.NEW]))),
        Case(*(When(request__risk=risk, then=-rank) for rank, risk in enumerate(Risk.values))),
        "pk",
    )
    topics: dict[UUID, str] = {}
    # A request is in here at most once for each topic.
    for request_id, topic in ranked.values_list("request", "topic")[: _LISTED * (len(ALERTS) + 1)]:
        topics.setdefault(request_id, topic)
    listed = list(topics)[:_LISTED]
    requests = Request.objects.only(*_SHOWN).in_bulk(listed)
    parts.load(requests.values())
    return {requests[pk]: ALERTS.get(topics[pk]) or NEEDS[requests[pk].kind] for pk in listed}


def facts_of(request: Request) -> list[str]:
    facts = [sanitize(request.shown_agent, 40), f"{request.risk} risk"]
    [first, *others] = request.needs
    if ADMINS_ONLY in request.teams:
        facts.append("admins only")
    elif others:
        facts.append(f"takes {sanitize(request.takes, 200)}")
        if request.is_pending and any(need.is_met for need in request.needs):
            facts.append(
                sanitize(f"now needs {progress.still_needed(request, only_now=True) or 'a last vote'}", 200)
            )
    elif first.teams:
        facts.append(
            f"{'routed to' if request.routed_to else 'team'} {sanitize(' or '.join(first.teams), 40)}"
        )
    # Not the rule's own sentence, which has the call's amount.
    holding = (rule for rule in request.rules if "because" in rule and not rule.get("too_broad"))
    facts += dict.fromkeys("spot check" if rule.get("spot_check") else "held by a limit" for rule in holding)
    escalated = dict.fromkeys(stage.escalate_to for stage in request.stages if stage.escalated_at)
    facts += [f"escalated to {sanitize(team, 40)}" for team in escalated]
    if first.min_approvals > 1 and not others:
        facts.append(f"takes {first.min_approvals} approvals")
    return list(filter(None, facts))


def _particulars(request: Request) -> str:
    facts = facts_of(request)
    if request.expires_at:
        left = timeuntil(request.expires_at, clock.now()).replace("\xa0", " ")
        facts.append(f"expires in {'under a minute' if left == '0 minutes' else left}")
    return f"{', '.join(facts)}\n{links.request(request.pk)}"
