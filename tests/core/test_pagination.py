from datetime import UTC, datetime

import pytest
from django.core.signing import Signer
from django.http import QueryDict

from hitl_console.base.errors import Invalid
from hitl_console.core.models import Request, Run
from hitl_console.core.pagination import InvalidCursor, Position, paginate
from hitl_console.web import pagination
from tests.web.visiting import ask

POSITION = Position(datetime(2026, 1, 31, 12, 0, 5, 250, tzinfo=UTC), "0b9f6a1c-52de-4c7e-9d51-3f2a8c6e7b10")


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_hold_every_row_once_even_when_rows_share_a_time(cast, newest_first):
    ids = [ask(cast).pk for _ in range(6)]
    Request.objects.filter(pk__in=ids[1:5]).update(created_at=Request.objects.get(pk=ids[1]).created_at)
    pages, after = [], None
    while after or not pages:
        rows, after = paginate(Request.objects.all(), after=after, limit=2, newest_first=newest_first)
        pages.append([row.pk for row in rows])
    in_order = [ids[0], *sorted(ids[1:5]), ids[5]][:: -1 if newest_first else 1]
    assert pages == [in_order[:2], in_order[2:4], in_order[4:]]


@pytest.mark.parametrize("newest_first", [False, True])
def test_each_page_links_back_to_the_one_before(cast, monkeypatch, newest_first):
    monkeypatch.setattr(pagination, "PAGE_ROWS", 2)
    for _ in range(7):
        ask(cast)
    addresses, pages = ["/?q=x"], []
    while addresses[-1]:
        query = QueryDict(addresses[-1][2:]).dict()
        pages.append(pagination.get_page(Request.objects.all(), "/", query, newest_first=newest_first))
        addresses.append(pages[-1].later)
    assert [page.earlier for page in pages] == ["", *addresses[:3]]


def test_the_cursor_in_a_bookmark_keeps_its_format():
    cursor = f"20260131T120005.000250Z_{POSITION.id}"
    assert POSITION.to_plain_cursor() == cursor
    assert Position.from_plain_cursor(cursor) == POSITION
    with pytest.raises(Invalid, match="damaged"):
        Position.from_plain_cursor(cursor[:-1])


def test_the_cursor_of_an_api_caller_keeps_its_format_and_fits_one_list_only():
    cursor = Signer(salt="Request").sign_object(["2026-01-31T12:00:05.000250+00:00", POSITION.id])
    assert POSITION.to_signed_cursor(Request) == cursor
    assert Position.from_signed_cursor(cursor, Request) == POSITION
    with pytest.raises(InvalidCursor):
        Position.from_signed_cursor(cursor, Run)
