"""The `after` parameter in the address of the inbox and of the list of runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from django.db.models import QuerySet

from hitl_console.core.models import Request, Run
from hitl_console.core.pagination import Position, paginate, start_of_previous_page

PAGE_ROWS = 50
_Row = TypeVar("_Row", Request, Run)


@dataclass(frozen=True)
class Page(Generic[_Row]):
    rows: list[_Row]
    # The addresses of the pages on either side, or "" where there is none.
    earlier: str
    later: str


def address(path: str, query: Mapping[str, str]) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".rstrip("?")


def get_page(
    rows: QuerySet[_Row], path: str, query: Mapping[str, str], *, newest_first: bool, by: str = "created_at"
) -> Page[_Row]:
    """Return the page that `query` asks for. Its links keep the query's other parameters."""
    after = Position.from_plain_cursor(query["after"]) if query.get("after") else None

    def link(start: Position | None) -> str:
        return address(path, {**query, "after": start.to_plain_cursor() if start else ""})

    found, last = paginate(rows, after=after, limit=PAGE_ROWS, newest_first=newest_first, by=by)
    earlier = after and link(
        start_of_previous_page(rows, after=after, limit=PAGE_ROWS, newest_first=newest_first, by=by)
    )
    return Page(found, earlier or "", link(last) if last else "")
