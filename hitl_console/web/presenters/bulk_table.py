"""The tables for reviewing several requests at once: one for each tool, with a column per argument."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from uuid import UUID

from hitl_console.core import evidence
from hitl_console.core.models import Request
from hitl_console.core.requests.warnings import Code, RequestWarning
from hitl_console.web.presenters import totals
from hitl_console.web.rendering.labels import json_type


@dataclass(frozen=True)
class Cell:
    name: str
    is_given: bool
    value: object
    # Empty if the column's heading names it.
    type: str
    share: totals.Share | None


class Column:
    """Its heading has the commonest type, and a cell names only one that differs."""

    def __init__(self, name: str, requests: list[Request]) -> None:
        types = {item.pk: json_type(item.arguments[name]) for item in requests if name in item.arguments}
        if "number" in types.values():
            types = {pk: "number" if each == "integer" else each for pk, each in types.items()}
        self.name, self._types = name, types
        ((self.type, _),) = Counter(types.values()).most_common(1)
        self.total = totals.total_of(name, requests)

    def cell(self, at: int, item: Request) -> Cell:
        kind = self._types.get(item.pk, "not given")
        share = self.total.shares[at] if self.total else None
        value = item.arguments.get(self.name)
        return Cell(self.name, item.pk in self._types, value, "" if kind == self.type else kind, share)


@dataclass(frozen=True)
class Line:
    item: Request
    cells: list[Cell]
    evidence: list[evidence.Item]
    warnings: list[RequestWarning]

    @property
    def context(self) -> list[tuple[str, object]]:
        # A template would take `context.items` for a key named "items".
        return list(self.item.context.items())

    @property
    def has_only_own_comments(self) -> bool:
        return bool(self.item.comment_count) and all(each.code != Code.COMMENTS for each in self.warnings)


@dataclass(frozen=True)
class Table:
    call_name: str
    columns: list[Column]
    lines: list[Line]

    @property
    def has_totals(self) -> bool:
        return any(column.total for column in self.columns)


def fits_a_cell(item: evidence.Item) -> bool:
    return item["type"] not in ("table", "image")


def make_tables(requests: Iterable[Request], warnings: Mapping[UUID, list[RequestWarning]]) -> list[Table]:
    """The lines of each table keep the order of the requests."""
    by_call = defaultdict(list)
    for item in requests:
        by_call[item.call_name].append(item)
    return [_table(name, items, warnings) for name, items in by_call.items()]


def _table(call_name: str, requests: list[Request], warnings: Mapping[UUID, list[RequestWarning]]) -> Table:
    names = dict.fromkeys(name for item in requests for name in item.arguments)
    columns = [Column(name, requests) for name in names]
    found = evidence.items_of_each(requests)
    lines = []
    for at, item in enumerate(requests):
        fitting = list(filter(fits_a_cell, found.get(item.pk, ())))
        lines.append(Line(item, [column.cell(at, item) for column in columns], fitting, warnings[item.pk]))
    return Table(call_name, columns, lines)
