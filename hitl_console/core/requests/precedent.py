"""How other calls of a request's tool were decided, as far as the viewer may see them."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Substr
from django.utils.crypto import salted_hmac

from hitl_console.accounts.actors import Actor
from hitl_console.base import clock, sql
from hitl_console.base.values import digest, whole_numbers
from hitl_console.core import access, parts
from hitl_console.core.models import ActionStatus, Kind, Request, RequestStatus

_SHOWN = 5
# Only this many are read from an index, so that the cost is the same however little the viewer may see.
_LOOKED_AT = 200
_JUST_NOW = timedelta(hours=24)
_TEXT_CHARACTERS = 200
_OUTCOMES = (RequestStatus.APPROVED, RequestStatus.DENIED)
_TO_CHOOSE = "kind status erased_at owner for_requester audience run source"
_COLUMNS = (
    *("run", "status", "stale", "has_proposals", "version"),
    *("decided_by", "decided_at", "use_within", "fingerprint"),
)


def fingerprint_of(request: Request) -> str | None:
    """Of the unmasked arguments, since two calls that look alike may differ in a redacted value."""
    if not request.is_call:
        return None
    # Otherwise someone could test guesses at another person's masked value, by asking with each guess.
    owner = request.owner_id if request.arguments != request.raw_arguments else None
    call = digest([request.tool, request.activity, whole_numbers(request.raw_arguments), owner])
    return salted_hmac("fingerprint", call, settings.HITL_AUDIT_KEYS[0], algorithm="sha256").hexdigest()[:32]


def latest_decisions(actor: Actor, request: Request) -> list[Request]:
    """Approved and denied calls of the tool, latest first, with `headline` and feedback in `said`."""
    if not (request.is_pending and request.kind == Kind.APPROVAL and request.tool):
        return []
    same_tool: dict[str, Any] = {"tool": request.tool, "activity": request.activity, "decided_at__not": None}
    latest = sql.select(Request, order_by="-decided_at", limit=_LOOKED_AT, only=_TO_CHOOSE, **same_tool)
    eligible = (
        each.pk
        for each in latest
        if each.kind == Kind.APPROVAL
        and each.status in _OUTCOMES
        and not each.erased_at
        and access.can_see(actor, each)
    )
    chosen = list(islice(eligible, _SHOWN))
    return _with_actions(chosen, order_by="-decided_at", columns=_with_texts)


def _with_actions(ids: list[UUID], **how: Any) -> list[Request]:
    """Their stages are not shown."""
    if not ids:
        return []
    found, actions = sql.read(sql.query(Request, id=ids, **how), parts.actions_of(ids))
    return parts.attach(found, actions=actions)


def _with_texts(requests: QuerySet[Request]) -> QuerySet[Request]:
    return requests.only(*_COLUMNS).annotate(headline=_start_of("summary"), said=_start_of("feedback"))


def twins_of(actor: Actor | None, requests: Iterable[Request]) -> dict[UUID, list[Request]]:
    """For each request, the same call as last approved and last denied within a day, and as it also waits.

    With no actor, only calls that the request's own team may see count. Takes five queries at most.
    """
    return _twins(actor, requests, OuterRef("fingerprint"))


def twins_of_unsaved(actor: Actor, request: Request) -> list[Request]:
    """The same for a request whose edit is not stored yet."""
    return _twins(actor, [request], request.fingerprint).get(request.pk, [])


def _twins(
    actor: Actor | None, requests: Iterable[Request], fingerprint: OuterRef | str | None
) -> dict[UUID, list[Request]]:
    calls = {
        each.pk: each.fingerprint for each in requests if each.fingerprint and each.kind == Kind.APPROVAL
    }
    was_decided, also_waits = _repeats(calls) if calls else (False, False)
    if not (was_decided or also_waits):
        return {pk: [] for pk in calls}
    same = Request.objects.filter(fingerprint=fingerprint).exclude(pk=OuterRef("pk"))
    same = same.filter(
        _is_among(access.visible_requests(actor))
        if actor
        else Q(audience="") | Q(audience=OuterRef("audience"))
    )
    searches = []
    if was_decided:
        recent = same.filter(decided_at__gt=clock.now() - _JUST_NOW).exclude(
            action__status=ActionStatus.SKIPPED
        )
        searches += [
            recent.filter(_is_among(Request.objects.filter(status=each))).order_by("-decided_at")
            for each in _OUTCOMES
        ]
    if also_waits:
        searches.append(same.filter(decided_at=None))
    firsts = [Subquery(search.values("pk")[:1]) for search in searches]
    found = {
        pk: list(filter(None, twins))
        for pk, *twins in Request.objects.filter(pk__in=calls).values_list("pk", *firsts)
    }
    ids = list({twin for twins in found.values() for twin in twins})
    loaded = {each.pk: each for each in _with_actions(ids, only=" ".join(_COLUMNS))}
    return {pk: [loaded[twin] for twin in twins if twin in loaded] for pk, twins in found.items()}


def _repeats(calls: Mapping[UUID, str]) -> tuple[bool, bool]:
    """Whether any was decided lately, and whether any also waits.

    Few calls are repeated, and this is far quicker to compose than the search for each one's twins.
    """
    fingerprints = list(set(calls.values()))
    one_other = partial(sql.query, Request, fingerprint=fingerprints, id__not=list(calls), only="id", limit=1)
    decided, waiting = sql.read(one_other(decided_at__gt=clock.now() - _JUST_NOW), one_other(decided_at=None))
    among_themselves = len(fingerprints) < len(calls)
    return bool(decided) or among_themselves, bool(waiting) or among_themselves


def _is_among(requests: QuerySet[Request]) -> Exists:
    """A subquery, so that no planner starts from the far larger index of a status or an owner."""
    return Exists(requests.filter(pk=OuterRef("pk")))


def _start_of(column: str) -> Substr:
    return Substr(column, 1, _TEXT_CHARACTERS, output_field=TextField())
