"""A request's stored evidence. For a request that has none, nothing here touches the database.

Functions that change evidence expect the request locked, and leave it to the caller to save the request.
"""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from hitl_console.base import sql
from hitl_console.base.secrecy import Secrets
from hitl_console.core import masking
from hitl_console.core.evidence.items import Item, scrub
from hitl_console.core.models import Evidence, Image, Request

_IMAGE_FIELDS = ("media_type", "width", "height", "data")


def has_evidence(request: Request) -> bool:
    """Whether it has something that only the console's pages can show."""
    return request.evidence_version is not None


def items_of(request: Request) -> list[Item]:
    """The masked items."""
    return items_of_each([request]).get(request.pk, [])


def items_of_each(requests: Iterable[Request]) -> dict[UUID, list[Item]]:
    if ids := [request.pk for request in requests if has_evidence(request)]:
        return dict(Evidence.objects.filter(pk__in=ids).values_list("pk", "items"))
    return {}


def concealed_items(request: Request) -> list[Item]:
    """The unmasked form of each item that hides more than the request's own redacted values."""
    stored = Evidence.objects.filter(pk=request.pk).first() if request.conceals_evidence else None
    if stored is None or stored.raw_items is None:
        return []
    return [raw for raw, shown in zip(stored.raw_items, stored.items, strict=True) if raw != shown]


def unmasked_items(request: Request) -> list[Item]:
    """All items, as a reveal would give them."""
    stored = Evidence.objects.filter(pk=request.pk).first() if has_evidence(request) else None
    return (stored.raw_items or stored.items) if stored else []


def replace(request: Request, cleaned: Sequence[Item], secrets: Secrets) -> list[Item]:
    """Make these the evidence for the request's present version. Gives them masked.

    The request may be one that is inserted later in this transaction.
    """
    if has_evidence(request):
        delete([request.pk])
    request.evidence_version, request.conceals_evidence = request.version if cleaned else None, False
    if not cleaned:
        return []
    items = [
        _store_image(request, at, item) if item["type"] == "image" else item
        for at, item in enumerate(cleaned)
    ]
    shown = scrub(items, secrets)
    own = masking.secrets_in(request.raw_arguments, request.redact)
    revealed = scrub(items, Secrets(frozenset(own), credentials=False))
    request.conceals_evidence = revealed != shown
    raw_items = revealed if request.conceals_evidence else None
    sql.insert([Evidence(request_id=request.pk, items=shown, raw_items=raw_items)])
    return shown


def scrubbed_again(request: Request, secrets: Secrets) -> Evidence | None:
    """Masked for what became known as secret after it was stored, and not saved. None if it held none."""
    stored = Evidence.objects.filter(pk=request.pk).first() if has_evidence(request) else None
    if stored is None or (shown := scrub(stored.items, secrets)) == stored.items:
        return None
    stored.items, stored.raw_items = shown, stored.raw_items or stored.items
    return stored


def delete(request_ids: Collection[UUID]) -> None:
    Evidence.objects.filter(pk__in=request_ids).delete()
    Image.objects.filter(request__in=request_ids).delete()


def _store_image(request: Request, position: int, item: Item) -> Item:
    fields = {name: item[name] for name in _IMAGE_FIELDS}
    image = Image.objects.create(request_id=request.pk, position=position, **fields)
    return {**{name: value for name, value in item.items() if name != "data"}, "id": str(image.pk)}
