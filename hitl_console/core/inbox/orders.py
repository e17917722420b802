"""The orders of the inbox. Each is a few sections, one after another, and each section has an index."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hitl_console.core.inbox.fragments import Fragment, all_of, compose, fetch, listed, on_sqlite
from hitl_console.core.inbox.values import Comparison
from hitl_console.core.pagination import Position, damaged_link

# A request is about to expire once it has no more than this left.
ABOUT_TO_EXPIRE = timedelta(hours=1)
_ANY = Fragment("TRUE")
# As the copy's triggers write them.
_RANKS = {"high": 0, "medium": 1, "low": 2}
# The start of the list of a request's numeric names, as it is indexed.
_NAMES = "substr(sorted_by, 1, 500)"
_MOST_LISTS = 200


@dataclass(frozen=True)
class Section:
    """Its requests go by `figure`, if it has one, then by `time`, then by id."""

    figure: str = ""
    time: str = "created_at"
    id: str = "id"
    # Whether its index is one of values, and not of requests.
    by_value: bool = False
    backwards: bool = False
    # What its index can check, and what must be checked row by row.
    within: Fragment = _ANY
    tests: list[Fragment] = field(default_factory=list)
    # Its requests have no number of this name.
    without: str = ""

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.figure, self.time, self.id) if key]


@dataclass(frozen=True)
class Place:
    """Where a request is in an order."""

    position: Position
    section: int = 0
    figure: float | None = None

    def to_cursor(self) -> str:
        figure = "" if self.figure is None else repr(self.figure)
        return f"{self.position.to_plain_cursor()}_{self.section}_{figure}"

    @classmethod
    def from_cursor(cls, cursor: str | None, order: list[Section]) -> "Place | None":
        if not cursor:
            return None
        time, row_id, number, written = [*cursor.split("_", 3), "", "", ""][:4]
        try:
            section, figure = int(number or 0), float(written) if written else None
        except ValueError:
            raise damaged_link() from None
        fits = 0 <= section < len(order) and bool(order[section].figure) == bool(written)
        if not (fits and math.isfinite(figure or 0)):
            raise damaged_link()
        # An index of whole numbers is not used for a comparison with 1.0.
        is_small_and_whole = figure is not None and figure.is_integer() and abs(figure) < 2**31
        figure = int(figure or 0) if is_small_and_whole else figure
        return cls(Position.from_plain_cursor(f"{time}_{row_id}"), section, figure)


def expiring(now: datetime) -> Section:
    return Section(time="expires_at", within=compose("expires_at <= {}", now + ABOUT_TO_EXPIRE))


def has_time(now: datetime) -> Fragment:
    return compose("(expires_at IS NULL OR expires_at > {})", now + ABOUT_TO_EXPIRE)


def named(name: str, now: datetime, *, risk: str = "") -> list[Section] | None:
    """A filter on `risk` says where in the index to start."""
    of_risk = compose("risk_rank = {}", _RANKS[risk]) if risk in _RANKS else _ANY
    return {
        "urgency": [expiring(now), Section("risk_rank", within=all_of([of_risk, has_time(now)]))],
        "deadline": [
            Section(time="expires_at", within=Fragment("expires_at IS NOT NULL")),
            Section(within=Fragment("expires_at IS NULL")),
        ],
        "risk": [Section("risk_rank", within=of_risk)],
        "oldest": [Section()],
        "newest": [Section(backwards=True)],
    }.get(name)


def by_number(name: str, comparisons: Iterable[Comparison], *, largest_first: bool) -> list[Section]:
    """Requests that have no such number come last, oldest first."""
    figure = "-number" if largest_first else "number"
    # A filter on the same name says where in the index to start.
    bounds = [
        compose(
            f"{figure} {_bound(each.operator, largest_first)} {{}}",
            -each.number if largest_first else each.number,
        )
        for each in comparisons
        if each.name == name and each.number is not None
    ]
    within = all_of([compose("name = lower({})", name), *(bounds or [Fragment("number IS NOT NULL")])])
    having = Section(
        figure, "asked_at", "request_id", by_value=True, within=within, tests=[Fragment("sorts")]
    )
    return [having, Section(tests=[_lacks("sorted_by", name)], without=name)]


def may_lack(name: str) -> Fragment:
    """A condition that an index can check. Every request that has no number of this name meets it.

    Calls of one tool mostly have the same names, so this skips through the index from one list to the next.
    """
    lists = f"""WITH RECURSIVE lists (names) AS (
        SELECT min({_NAMES}) FROM core_pending
        UNION ALL
        SELECT (SELECT min({_NAMES}) FROM core_pending WHERE {_NAMES} > names)
        FROM lists WHERE names IS NOT NULL
    ) SELECT names, {{}} FROM lists LIMIT {{}}"""
    found = fetch(compose(lists, _lacks("names", name), _MOST_LISTS))
    if len(found) == _MOST_LISTS:
        return _ANY
    lacking = [names for names, lacks in found if lacks]
    return compose(f"{_NAMES} IN {{}}", listed(lacking)) if lacking else Fragment("FALSE")


def _lacks(column: str, name: str) -> Fragment:
    return compose(f"{'instr' if on_sqlite() else 'strpos'}({column}, lower({{}})) = 0", f'"{name}"')


def _bound(operator: str, negated: bool) -> str:
    return "=" if operator == "=" else ">=" if operator.startswith(">") != negated else "<="
