"""Finds a page of the pending requests that match a filter, in any order, however many wait.

A planner cannot know how many requests a filter leaves, or where in the order they lie. So each section
is read in two steps. The first walks a short way along the order's index, and further if that is likely to
fill a page. Otherwise the second finds all the matches, by whichever index suits the filter, and sorts them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import Q

from hitl_console.accounts.actors import Actor
from hitl_console.base import clock
from hitl_console.core.inbox import orders, snoozing, values, words
from hitl_console.core.inbox.fragments import (
    Fragment,
    all_of,
    compose,
    condition_of,
    fetch,
    in_inbox_of,
    listed,
    on_sqlite,
    read_id,
    read_time,
)
from hitl_console.core.inbox.orders import Place, Section
from hitl_console.core.inbox.values import Comparison
from hitl_console.core.models import Request
from hitl_console.core.pagination import Position

_COPY = "core_pending AS core_request"
_WALKED = 200
# The longer walk is this many times the short one.
_FURTHER = 20
# Up to this many requests are quicker to look up one by one than to find by reading them all.
_FEW = 10_000
# A view of fewer requests than this is searched by reading them.
_SMALL_VIEW = 2000
# A subquery with a limit is finished before the query around it, which keeps the costly test for last.
_ALL = 2**31 - 1


@dataclass(frozen=True)
class _Few:
    """An index leaves only so many requests that may match."""

    count: int
    # An array of their ids, unless they are the whole view.
    ids: Fragment | None
    # The tests on values that they have yet to meet.
    untested: list[Fragment]


@dataclass(frozen=True)
class Filter:
    """Which of the pending requests in the actor's inbox to list."""

    actor: Actor
    # It may name only the columns that the copy has.
    condition: Q = field(default_factory=Q)
    comparisons: Sequence[Comparison] = ()
    # `search` is put to the request itself. Whatever meets it has all the `words`.
    words: Sequence[str] = ()
    search: Q = field(default_factory=Q)
    # A request with this id need not meet the search.
    or_id: UUID | None = None
    snoozed: bool = False

    @property
    def found(self) -> Q:
        return self.search | Q(pk=self.or_id) if self.or_id else self.search

    @cached_property
    def in_view(self) -> Fragment:
        """The tests that leave out what was typed."""
        hidden = snoozing.hidden_from(self.actor, clock.now())
        chosen = [condition_of(Request.objects.filter(self.condition))] if self.condition else []
        return all_of(
            [in_inbox_of(self.actor), *chosen, hidden if self.snoozed else compose("NOT ({})", hidden)]
        )

    @cached_property
    def on_own_row(self) -> Fragment:
        """The tests that need nothing but a request's row in the copy."""
        if not self.words or on_sqlite():
            return self.in_view
        has_words = words.may_have(self.words)
        has_words = compose("{} OR id = {}", has_words, self.or_id) if self.or_id else has_words
        return all_of([self.in_view, _opaque(has_words)])

    @cached_property
    def on_request(self) -> list[Fragment]:
        """The search's own test, if there is one."""
        if not self.search:
            return []
        test = _opaque(condition_of(Request.objects.filter(self.found)))
        return [compose("(SELECT 1 FROM core_request WHERE id = key_id AND {}) = 1", test)]

    @cached_property
    def few(self) -> _Few | None:
        return None if on_sqlite() else _find_few(self)

    def in_two_passes(self) -> tuple[Fragment, list[Fragment]]:
        """A condition that finds all the likely matches at once, and the tests left to put to each."""
        if few := self.few:
            among = [compose("id = ANY({})", few.ids)] if few.ids else []
            return all_of([*among, self.on_own_row]), [*map(_has_value, few.untested), *self.on_request]
        having = [compose("id IN ({})", _having(test)) for test in values.tests_of(self.comparisons)]
        return all_of([self.on_own_row, *having]), self.on_request

    def narrowed(self, condition: Q) -> "Filter":
        return replace(self, condition=self.condition & condition)


def find(
    wanted: Filter, order: list[Section], *, limit: int, start: Place | None = None, backwards: bool = False
) -> list[Place]:
    """The places of the first `limit` matches after `start`, or with `backwards`, before it."""
    found: list[Place] = []
    numbers = range(start.section if start else 0, -1 if backwards else len(order), -1 if backwards else 1)
    for number in numbers:
        section = replace(order[number], backwards=order[number].backwards != backwards)
        if start and number == start.section:
            section = _starting_at(section, start)
        for *figure, time, id in _read(wanted, section, limit - len(found)):
            found.append(Place(Position(read_time(time), str(read_id(id))), number, *figure))
        if len(found) == limit:
            break
    return found


def about_to_expire(actor: Actor, *, limit: int) -> list[Place]:
    """Those that can still be decided, the soonest first."""
    now = clock.now()
    section = orders.expiring(now)
    section = replace(section, within=all_of([section.within, compose("expires_at > {}", now)]))
    return find(Filter(actor), [section], limit=limit)


def matching(wanted: Filter, request_ids: Collection[UUID]) -> set[UUID]:
    if not request_ids:
        return set()
    tests = _row_by_row(wanted)
    given = compose(
        "SELECT *, id AS key_id FROM core_pending WHERE id IN {} LIMIT {}", listed(request_ids), _ALL
    )
    return {
        read_id(id) for (id,) in fetch(compose("SELECT id FROM ({}) AS core_request WHERE {}", given, tests))
    }


def count(wanted: Filter, *, up_to: int) -> int:
    condition, tests = wanted.in_two_passes()
    likely = compose(
        f"SELECT id, id AS key_id FROM {_COPY} WHERE {{}} LIMIT {{}}", condition, _ALL if tests else up_to
    )
    return _count(compose("SELECT 1 FROM ({}) AS likely WHERE {}", likely, all_of(tests)), up_to)


def recent_calls(actor: Actor, *, among: int) -> list[tuple[str, str, str]]:
    """Each agent, tool and activity in the actor's inbox among the newest requests, decided or not."""
    newest = compose("SELECT * FROM core_request ORDER BY created_at DESC LIMIT {}", among)
    calls = "SELECT DISTINCT agent, tool, activity FROM ({}) AS core_request WHERE {}"
    return fetch(compose(calls, newest, in_inbox_of(actor)))


def _count(rows: Fragment, up_to: int) -> int:
    return int(fetch(compose("SELECT count(*) FROM ({} LIMIT {}) AS counted", rows, up_to))[0][0])


def _read(wanted: Filter, section: Section, limit: int) -> list[Any]:
    rows = _walk(wanted, section, _WALKED, limit)
    if len(rows) == limit or not _is_long(section):
        return rows
    further, is_promising = _WALKED * _FURTHER, len(rows) * _FURTHER >= 2 * limit
    few = None if is_promising and wanted.words else wanted.few
    if few and few.ids and 2 * few.count > further:
        # Walking past a request takes a fraction of the time that looking one up does.
        rows = _walk(wanted, section, further, limit, _opaque(compose("id IN (SELECT unnest({}))", few.ids)))
    elif is_promising:
        rows = _walk(wanted, section, further, limit)
    return rows if len(rows) == limit else _gather(wanted, section, limit)


def _starting_at(section: Section, start: Place) -> Section:
    keys = [*([start.figure] if section.figure else []), start.position.time, UUID(start.position.id)]
    onward = compose(f"({', '.join(section.keys)}) {'<' if section.backwards else '>'} {{}}", listed(keys))
    return replace(section, within=all_of([section.within, onward]))


def _is_long(section: Section) -> bool:
    """Whether a walk stops short of its end."""
    table, order = "core_pending_value" if section.by_value else "core_pending", ", ".join(section.keys)
    beyond = f"SELECT 1 FROM {table} WHERE {{}} ORDER BY {order} LIMIT 1 OFFSET {{}}"
    return bool(fetch(compose(beyond, section.within, _WALKED), may_sort=not section.by_value))


def _walk(wanted: Filter, section: Section, length: int, limit: int, *first: Fragment) -> list[Any]:
    tests = all_of([*first, *section.tests, _row_by_row(wanted)])
    query = _first(section, _rows(section, section.within), length, tests, limit)
    return fetch(query, may_sort=not section.by_value)


def _gather(wanted: Filter, section: Section, limit: int) -> list[Any]:
    likely, tests = wanted.in_two_passes()
    narrowed = [orders.may_lack(section.without)] if section.without else []
    rows = _rows(section, all_of([section.within, *narrowed, *section.tests, likely]))
    matches = compose("SELECT * FROM ({} LIMIT {}) AS matches", rows, _ALL)
    return fetch(_first(section, matches, _ALL if tests else limit, all_of(tests), limit))


def _rows(section: Section, condition: Fragment) -> Fragment:
    keys = ", ".join(f"{key} AS {name}" for key, name in zip(section.keys, _key_names(section), strict=True))
    source = f"{_COPY} JOIN core_pending_value ON request_id = id" if section.by_value else _COPY
    return compose(f"SELECT *, {keys} FROM {source} WHERE {{}}", condition)


def _first(section: Section, rows: Fragment, read: int, test: Fragment, limit: int) -> Fragment:
    """Among the first `read` of these rows, the keys of the first `limit` that meet the test."""
    names = _key_names(section)
    order = ", ".join(f"{name} DESC" if section.backwards else name for name in names)
    return compose(
        f"SELECT {', '.join(names)} FROM ({{}} ORDER BY {order} LIMIT {{}}) AS core_request"
        f" WHERE {{}} ORDER BY {order} LIMIT {{}}",
        *(rows, read, test, limit),
    )


def _key_names(section: Section) -> list[str]:
    return ["key_figure", "key_time", "key_id"][-len(section.keys) :]


def _row_by_row(wanted: Filter) -> Fragment:
    return all_of(
        [wanted.on_own_row, *map(_has_value, values.tests_of(wanted.comparisons)), *wanted.on_request]
    )


def _find_few(wanted: Filter) -> _Few | None:
    tests = values.tests_of(wanted.comparisons)
    for test in tests:
        if (found := _count(_having(test), _FEW)) < _FEW:
            return _Few(
                found, compose("ARRAY({})", _having(test)), [each for each in tests if each is not test]
            )
    # The index of words goes last, as it is slow to find that a word is common.
    in_view = compose(f"SELECT 1 FROM {_COPY} WHERE {{}}", wanted.in_view)
    if wanted.words and (found := _count(in_view, _SMALL_VIEW)) < _SMALL_VIEW:
        return _Few(found, None, tests)
    if (having := words.look_up(wanted.words)) and (found := _count(having(_FEW), _FEW)) < _FEW:
        or_id = compose("UNION ALL SELECT {}", wanted.or_id) if wanted.or_id else Fragment("")
        return _Few(found, compose("ARRAY({} {})", having(_ALL), or_id), tests)
    return None


def _having(test: Fragment) -> Fragment:
    return compose("SELECT request_id FROM core_pending_value WHERE {}", test)


def _has_value(test: Fragment) -> Fragment:
    return compose(
        "(SELECT 1 FROM core_pending_value WHERE request_id = id AND {} LIMIT 1) = 1", _opaque(test)
    )


def _opaque(test: Fragment) -> Fragment:
    """A planner takes this to be rarely true, keeps the order of its parts, and uses no index for it."""
    return compose("CASE WHEN {} THEN 1 END = 1", test)
