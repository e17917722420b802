"""Taking a changed require rule or route to the requests that wait, and to the approvals that are unused.

Each request has a transaction of its own, so a large backlog holds nobody up. One that is not reached yet is
still safe: its action meets the rules again when it starts.
"""

import logging
from datetime import timedelta
from itertools import islice

from django.db import DatabaseError
from django.db.models import Q

from hitl_console.base import clock, sql
from hitl_console.base.db import after_commit, transaction
from hitl_console.core.locks import lock_request
from hitl_console.core.models import ActionStatus, Effect, Request, RequestStatus, Rule, Source
from hitl_console.core.requests import approvals, deadlines, tightening
from hitl_console.core.rules import policy

logger = logging.getLogger(__name__)

# An admin waits for this many. Workers do the rest.
_AT_ONCE = 500
# A request that read the rules just before the change has committed by then.
_SETTLING_TIME = timedelta(seconds=3)
# What `policy.judge_again` has a verdict on.
_JUDGED = (Source.GATE, Source.EXTERNAL, Source.CRASH)


def on_change(rule: Rule) -> None:
    if rule.effect == Effect.ROUTE:
        # One that is gone cannot remind the workers, so the others do.
        Rule.objects.filter(effect=Effect.ROUTE).update(unapplied_since=clock.now())
    after_commit(_apply_at_once, rule)


def catch_up() -> None:
    """For workers. Safe to run from many processes at once."""
    if rules := sql.select(Rule, unapplied_since__lte=clock.now() - _SETTLING_TIME):
        _apply(rules)
    for rule in rules:
        Rule.objects.filter(pk=rule.pk, unapplied_since=rule.unapplied_since).update(unapplied_since=None)


def _apply_at_once(rules: list[Rule]) -> None:
    try:
        _apply(rules, _AT_ONCE)
    except DatabaseError as error:
        logger.warning("A worker will take the rule to the waiting requests (%s).", type(error).__name__)


def _apply(rules: list[Rule], limit: int | None = None) -> None:
    routes, others = (
        [each for each in rules if (each.effect == Effect.ROUTE) is wanted] for wanted in (True, False)
    )
    columns = ("pk", "created_at", "status", "source", "agent", "tool", "activity")
    waiting, unused = (
        Request.objects.filter(which).values_list(*columns)
        for which in (Q(status=RequestStatus.PENDING), Q(action__status=ActionStatus.NOT_STARTED))
    )
    # A route that no longer matches a request changes it too.
    covered = (
        pk
        for pk, _, status, source, *names in waiting.union(unused).order_by("created_at")
        if (routes and status == RequestStatus.PENDING)
        or (source in _JUDGED and any(policy.covers(each, *names) for each in others))
    )
    for request_id in islice(covered, limit):
        with transaction():
            request = lock_request(request_id)
            deadlines.apply(request)
            if request.is_pending and routes:
                tightening.reroute(request)
            if request.is_pending or request.is_unused:
                verdict = policy.judge_again(request)
                tightening.tighten(request, verdict)
                # An edit that no worker has checked yet is judged once one has.
                if not (request.is_pending or request.stale):
                    approvals.void_if_lapsed(request, verdict)
