"""Builds the `changed` message for each user from the ids in a batch of hints."""

import json
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from datetime import timedelta
from itertools import compress
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import clock
from hitl_console.core import access
from hitl_console.core.history.former_teams import former_teams
from hitl_console.core.models import Request, Run
from hitl_console.core.requests import turns
from hitl_console.web.presenters import inbox_rows

_NEWS_FOR = timedelta(seconds=30)


def _may_have_moved(request: Request) -> bool:
    is_reassigned = any(stage.reassigned_to is not None for stage in request.stages)
    return request.is_pending and (request.version > 1 or is_reassigned)


def _may_change_turns(request: Request) -> bool:
    is_by_policy = any(stage.position or stage.rule_id or stage.routed_to for stage in request.stages)
    return _may_have_moved(request) or (request.is_pending and is_by_policy)


class Changes:
    """The changed requests and runs, loaded and rendered once, so each further user costs no query."""

    def __init__(self, request_ids: Collection[UUID], run_ids: Collection[UUID]) -> None:
        self._read_at = clock.now().timestamp()
        self._requests = list(
            inbox_rows.with_row_columns(Request.objects.filter(pk__in=request_ids)).order_by("created_at")
        )
        self._rows = self._rows_for_requesters = inbox_rows.render_rows(self._requests, with_teamwork=True)
        changing = {request.pk: request for request in self._requests if _may_change_turns(request)}
        calls = turns.calls_since(clock.now() - _NEWS_FOR, list(changing))
        self._calls = [
            (request, turns.teams_called_by(event), event.at.timestamp())
            for event in calls
            if event.request_id and (request := changing[event.request_id])
        ]
        called = {event.request_id for event in calls}
        self._moved = [each for each in self._requests if _may_have_moved(each) or each.pk in called]
        self._former_teams = former_teams([request.pk for request in self._moved])
        if any(request.assignee_id or request.comment_count for request in self._requests):
            self._rows_for_requesters = inbox_rows.render_rows(self._requests, with_teamwork=False)
        self._messages: dict[Hashable, str] = {}
        self._runs = list(Run.objects.filter(pk__in=run_ids).only("owner", "conversation_id"))
        self._requests_by_run: dict[UUID | None, list[Request]] = defaultdict(list)
        access_columns = ("run", "owner", "audience", "for_requester")
        for request in Request.objects.filter(run__in=run_ids).only(*access_columns):
            self._requests_by_run[request.run_id].append(request)

    def affect_inbox_of(self, actor: Actor) -> bool:
        return self._has_lost_one(actor) or any(
            access.is_in_inbox(actor, request) for request in self._requests
        )

    def message_for(self, actor: Actor) -> str | None:
        """Return the JSON message about the changes that this actor may see, or None if there are none."""
        requests = [request for request in self._requests if access.can_see(actor, request)]
        runs = [run for run in self._runs if self._can_see_run(actor, run)]
        moved = self._has_lost_one(actor)
        if not (requests or runs or moved):
            return None
        listed = tuple(access.is_in_inbox(actor, request) for request in self._requests)
        # Most people see the same, so each distinct message is written once.
        theirs = self._turns_of(actor)
        key = (tuple(requests), tuple(runs), listed, moved, tuple(theirs.items()), access.sees_notes(actor))
        if key not in self._messages:
            rows = self._rows if access.sees_notes(actor) else self._rows_for_requesters
            extras = {name: value for name, value in {"moved": moved, "turns": theirs}.items() if value}
            self._messages[key] = self._write(requests, runs, compress(rows, listed), extras)
        return self._messages[key]

    def _turns_of(self, actor: Actor) -> dict[str, float]:
        """By request, when it became this actor's turn, if that was just now."""
        return {
            str(request.pk): at
            for request, called, at in self._calls
            if actor.has(Role.OPERATOR) and access.can_see(actor, request)
            if (teams := called if actor.has(Role.ADMIN) else called & {"", *actor.teams})
            if turns.is_turn_of(request, teams)
        }

    def _write(
        self, requests: list[Request], runs: list[Run], rows: Iterable[object], extras: dict[str, Any]
    ) -> str:
        ids: Iterable[UUID | None] = [
            *(each for request in requests for each in (request.pk, request.run_id)),
            *(each for run in runs for each in (run.pk, run.conversation_id)),
        ]
        head = {"type": "changed", "read_at": self._read_at, "ids": [str(each) for each in ids if each]}
        return json.dumps(head | extras | {"rows": list(rows)})

    def _has_lost_one(self, actor: Actor) -> bool:
        """A request that changed hands may still be on this operator's page. Its id is not theirs to know."""
        return actor.has(Role.OPERATOR) and any(
            self._former_teams[each.pk] & {"", *actor.teams} and not access.can_see(actor, each)
            for each in self._moved
        )

    def _can_see_run(self, actor: Actor, run: Run) -> bool:
        """Apply the same test as `access.visible_runs` to a run that is already loaded."""
        sees_a_request = any(access.can_see(actor, request) for request in self._requests_by_run[run.pk])
        return actor.has(Role.AUDITOR) or access.owns(actor, run) or sees_a_request
