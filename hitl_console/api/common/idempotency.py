"""The Idempotency-Key header, which makes it safe to repeat a call that creates something."""

import json
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Any, TypeVar

from django.db.models import Model
from django.http import HttpResponse
from ninja import Header

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.consent import Held
from hitl_console.api import errors
from hitl_console.api.common import held_changes
from hitl_console.api.common.auth import ApiRequest
from hitl_console.core import idempotency, second_admin

_Row = TypeVar("_Row", bound=Model)

IdempotencyKey = Annotated[
    str | None,
    Header(alias=idempotency.HEADER, description="Repeat a call with its key to get what it made."),
]


def create_idempotently(
    request: ApiRequest,
    response: HttpResponse,
    key: str | None,
    create: Callable[[], _Row],
    find: Callable[[Actor, Any], _Row],
    ignored: Collection[str] = (),
) -> _Row:
    """Create a row and return it. If this key was used before, return the row that it created then.

    A repeat must have the same body, apart from the `ignored` fields.
    """
    if key is None:
        row = create()
    else:
        try:
            body = {name: value for name, value in json.loads(request.body).items() if name not in ignored}
            once = partial(idempotency.create_once, actor=request.auth, key=key, call=[request.path, body])
            row_id, is_new = once(create=create)
        except RecursionError:
            raise errors.too_deep() from None
        except Held as held:
            # The key goes to the request, so that a repeat does not ask again once that is decided.
            raise held_changes.Asked(once(create=partial(second_admin.ask, held))[0]) from None
        if not is_new and second_admin.is_id_of_one(row_id):
            raise held_changes.Asked(row_id)
        row = find(request.auth, row_id)
        if not is_new:
            response["Idempotent-Replayed"] = "true"
    response["Location"] = f"{request.path}/{row.pk}"
    return row
