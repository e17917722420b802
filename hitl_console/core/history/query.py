"""Finding requests for the history of decisions. The page, its exports and Insights all read through here."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Coalesce, Concat

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, User
from hitl_console.audit import index
from hitl_console.audit import query as events
from hitl_console.audit.models import Event
from hitl_console.base import clock, sql
from hitl_console.base.errors import invalid_field
from hitl_console.base.values import normalized, storable
from hitl_console.core import access
from hitl_console.core.models import ActionStatus, Kind, Request, RequestStatus, Run, Source, SpotCheck, Vote
from hitl_console.core.models.requests import OBJECTED
from hitl_console.core.pagination import paginate

# An edit or an answer from the API closes its request before the tool has checked it. It is not called
# approved or answered while it waits for that check, or if it never passed.
CHECKING = Q(status=RequestStatus.APPROVED, stale=True, action__status=ActionStatus.NOT_STARTED)
VOID = Q(action__status=ActionStatus.SKIPPED) & (Q(stale=True) | Q(source=Source.ASK))
_APPROVED = Q(status=RequestStatus.APPROVED) & ~VOID & ~CHECKING
STATUSES: dict[str, Q] = {
    **{status: Q(status=status) for status in RequestStatus.values},
    "approved": _APPROVED,
    "answered": Q(status=RequestStatus.ANSWERED) & ~VOID,
    "checking": CHECKING,
    "void": VOID,
    "edited": _APPROVED & Q(version__gt=1),
    "corrected": Q(automatic=False) & (Q(status=RequestStatus.DENIED) | (_APPROVED & Q(version__gt=1))),
    "automatic": Q(automatic=True),
}
ACTIONS: dict[str, Q] = {
    **{state: Q(action__status=state) for state in ActionStatus.values},
    "not_started": _APPROVED & Q(action__status=ActionStatus.NOT_STARTED),
}
# How a spot check came out. An edit is a disagreement, whatever becomes of the request afterwards.
_AGREED = Q(status=RequestStatus.APPROVED, automatic=False)
_UNDECIDED = Q(status=RequestStatus.PENDING)
CHECKS: dict[str, Q] = {
    "agreed": _AGREED & ~OBJECTED,
    "disagreed": OBJECTED,
    "dropped": ~(_AGREED | _UNDECIDED | OBJECTED),
    "waiting": _UNDECIDED & ~OBJECTED,
}
_TYPES = {kind: Q(kind=kind) for kind in Kind.values}

# A search that more events match than this is checked request by request, and counted only up to a limit.
_COMMON_EVENTS = 20_000
_MOST_COUNTED = 1000
_CLOCK_SKEW = timedelta(hours=1)
_LATEST = 2000


@dataclass(frozen=True)
class DecisionFilter:
    """Every part that is set must match. Case and surrounding spaces never matter."""

    search: str = ""  # words that one of the request's events holds, or who started its run
    voter: str = ""  # anyone who voted, or `rule: <name>`
    agent: str = ""
    tool: str = ""  # `Tool` or `Tool.activity`
    type: str = ""
    status: str = ""
    action: str = ""
    since: datetime | None = None  # included
    until: datetime | None = None  # not included
    run_id: UUID | None = None
    drawn_by: int | None = None  # the allow rule that drew it for a spot check
    check: str = ""  # how that came out


@dataclass(frozen=True)
class Matches:
    """`rows` have a `date`: when the request was decided or, while it waits, when it was asked."""

    rows: QuerySet[Request]
    most_counted: int | None = None

    def total(self) -> tuple[int, bool]:
        """The number of requests, and whether there are more that were not counted."""
        if self.most_counted is None:
            return self.rows.count(), False
        count = self.rows.order_by("-date", "-pk").values("pk")[: self.most_counted + 1].count()
        return min(count, self.most_counted), count > self.most_counted

    def batches(self, size: int = 100) -> Iterator[list[Request]]:
        """In the order of asking, which a decision during the walk cannot change."""
        rows = self.rows.filter(created_at__lte=clock.now())
        batch, last = paginate(rows, after=None, limit=size)
        yield batch
        while last:
            batch, last = paginate(rows, after=last, limit=size)
            yield batch


def exactly(call_name: str) -> str:
    """For a filter or a rule. Without a dot, a tool's name also finds each of its activities."""
    return call_name if "." in call_name else f"{call_name}."


def latest(actor: Actor) -> QuerySet[Request]:
    """A sample of the actor's history, from which to take names. Empty for someone who has none."""
    if not (actor.has(Role.OPERATOR) or actor.has(Role.AUDITOR)):
        return Request.objects.none()
    return _dated(actor).order_by("-date", "-pk")[:_LATEST]


def matching(actor: Actor, wanted: DecisionFilter) -> Matches:
    """A bad filter raises at once."""
    rows = _dated(actor).alias(call=Concat("tool", Value("."), "activity", output_field=TextField()))
    for name, choices in (("type", _TYPES), ("status", STATUSES), ("action", ACTIONS), ("check", CHECKS)):
        if choice := normalized(getattr(wanted, name)):
            if choice not in choices:
                raise invalid_field(name, f"The {name} must be one of {', '.join(choices)}.")
            rows = rows.filter(choices[choice])
    if voter := wanted.voter.strip():
        rows = rows.filter(_voted(voter))
    if agent := wanted.agent.strip():
        rows = rows.filter(_named("agent", agent))
    if tool := wanted.tool.strip():
        rows = rows.filter(
            _named("tool", tool) | _named("call", tool) if "." in tool else _named("tool", tool)
        )
    if wanted.since:
        rows = rows.filter(Q(date__gte=wanted.since))
    if wanted.until:
        rows = rows.filter(Q(date__lt=wanted.until))
    if wanted.run_id:
        rows = rows.filter(run=wanted.run_id)
    if wanted.drawn_by or wanted.check:
        of_rule = Q(rule_id=wanted.drawn_by) if wanted.drawn_by else Q()
        rows = rows.filter(pk__in=SpotCheck.objects.filter(of_rule).values("request"))
    terms = events.search_terms(wanted.search)
    if not terms:
        return Matches(rows)
    found, is_common = _searched(wanted.search, terms)
    # An operator's total must not tell how common the words are in other teams' requests.
    return Matches(rows.filter(found), _MOST_COUNTED if is_common or not actor.has(Role.AUDITOR) else None)


def _dated(actor: Actor) -> QuerySet[Request]:
    return access.history_requests(actor).annotate(date=Coalesce("decided_at", "created_at"))


def _searched(search: str, terms: list[str]) -> tuple[Q, bool]:
    found, is_common = _holding(terms)
    for rest, owners in _starters_named(search, terms).items():
        holding, also_common = _holding(list(rest)) if rest else (Q(), False)
        found, is_common = found | (Q(owner__in=owners) & holding), is_common or also_common
    return found, is_common


def _holding(terms: list[str]) -> tuple[Q, bool]:
    """Matches the requests with an event that holds all the terms. Also says whether those are common."""
    seqs = sql.search_events(terms, 1, events.last_seq(), newest_first=True, limit=_COMMON_EVENTS)
    if len(seqs) < _COMMON_EVENTS:
        return Q(pk__in=Event.objects.filter(seq__in=sql.number_list(seqs)).values("request_id")), False
    holding = Event.objects.filter(*(Q(terms__contains=term) for term in terms), request_id=OuterRef("pk"))
    # A request is older than its events. This spares a look at the newer ones, if the words fell out of use.
    last_used = Event.objects.values_list("at", flat=True).get(seq=seqs[0])
    return Q(Exists(holding), created_at__lte=last_used + _CLOCK_SKEW), True


def _starters_named(search: str, terms: list[str]) -> dict[frozenset[str], list[int]]:
    """The starters of runs whom the search names, by the terms that are left beside the name.

    A worker writes the events of a run's request, so none of them holds that name.
    """
    alike = reduce(or_, (Q(username__contains=word) for word in normalized(search).split()))
    starters = User.objects.filter(alike, Exists(Run.objects.filter(owner=OuterRef("pk"))))
    named = defaultdict(list)
    for user_id, name in starters.values_list("pk", "username"):
        if len(rest := frozenset(terms).difference(index.words(name))) < len(terms):
            named[rest].append(user_id)
    return named


def _voted(name: str) -> Q:
    if normalized(name).startswith("rule:"):
        return Q(automatic=True) & _named("decided_by", f"rule: {name.partition(':')[2].strip()}")
    return Q(pk__in=Vote.objects.filter(user__username=storable(normalized(name))).values("request"))


def _named(column: str, name: str) -> Q:
    name = storable(name)
    # SQLite's LIKE ignores case only in ASCII.
    lookup, value = ("iexact", name) if name.isascii() else ("iregex", f"^{re.escape(name)}$")
    return Q(**{f"{column}__{lookup}": value})
