"""Keyset pagination for rows that are listed in order of time.

A page starts after the last row of the page before it, not at an offset, so rows that are added or removed
in between cause no gaps or repeats. A cursor is the position of that row, written as text. It has two
formats, and both must stay readable because people and programs keep them:

- plain, in the address of a page: `20260131T120000.000000Z_<id>`
- signed, in the REST API, which refuses a cursor that was altered or that belongs to another list
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.core.signing import BadSignature, Signer
from django.db.models import Model, QuerySet

from hitl_console.base.errors import Invalid, invalid_field

_Row = TypeVar("_Row", bound=Model)
_PLAIN_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"


class InvalidCursor(ValueError):
    """The text is not a signed cursor for this list."""


def damaged_link() -> Invalid:
    return invalid_field("after", "This link to a later page is damaged. Start from the first.")


class Position(NamedTuple):
    """Where a row is in a list. The id orders rows that have the same time."""

    time: datetime
    id: str

    def to_plain_cursor(self) -> str:
        return f"{self.time:{_PLAIN_TIME_FORMAT}}_{self.id}"

    @classmethod
    def from_plain_cursor(cls, cursor: str) -> "Position":
        """Read a plain cursor. These are only used for rows whose id is a UUID."""
        time, _, row_id = cursor.partition("_")
        try:
            return cls(datetime.strptime(time, _PLAIN_TIME_FORMAT).replace(tzinfo=UTC), str(UUID(row_id)))
        except ValueError:
            raise damaged_link() from None

    def to_signed_cursor(self, model: type[Model]) -> str:
        return sign_cursor([self.time.isoformat(), self.id], model)

    @classmethod
    def from_signed_cursor(cls, cursor: str, model: type[Model]) -> "Position":
        time, row_id = unsign_cursor(cursor, model)
        return cls(datetime.fromisoformat(time), row_id)


def paginate(
    rows: QuerySet[_Row],
    *,
    after: Position | None,
    limit: int,
    newest_first: bool = False,
    by: str = "created_at",
) -> tuple[list[_Row], Position | None]:
    """Return up to `limit` rows that follow `after`, and the position of the last one if more follow it."""
    found: list[Any] = list(_following(rows, after, newest_first, by)[: limit + 1])
    if len(found) <= limit:
        return found, None
    last = found[limit - 1]
    return found[:limit], Position(getattr(last, by), str(last.pk))


def start_of_previous_page(
    rows: QuerySet[Any], *, after: Position, limit: int, newest_first: bool, by: str
) -> Position | None:
    """The `after` of the page that ends at this position, or None if that is the first page."""
    found = _following(rows, after, not newest_first, by).values_list(by, "pk")[limit - 1 : limit]
    return next((Position(time, str(row_id)) for time, row_id in found), None)


def _following(rows: QuerySet[_Row], after: Position | None, newest_first: bool, by: str) -> QuerySet[_Row]:
    if after:
        onward, passed = ("lte", "gte") if newest_first else ("gte", "lte")
        rows = rows.filter(**{f"{by}__{onward}": after.time})
        rows = rows.exclude(**{by: after.time, f"pk__{passed}": after.id})
    return rows.order_by(f"-{by}", "-pk") if newest_first else rows.order_by(by, "pk")


def sign_cursor(value: Any, model: type[Model]) -> str:
    """Make a cursor that holds any JSON value, and is valid only for lists of this model."""
    return Signer(salt=model.__name__).sign_object(value)


def unsign_cursor(cursor: str, model: type[Model]) -> Any:
    try:
        return Signer(salt=model.__name__).unsign_object(cursor)
    except BadSignature:
        raise InvalidCursor from None
