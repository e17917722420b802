"""Images in evidence and in a run's output: checking what they are, and who may see them."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any
from uuid import UUID

from django.http import HttpResponse

from hitl_console.accounts.actors import Actor
from hitl_console.base import limits
from hitl_console.base.db import transaction
from hitl_console.base.errors import Invalid, NotFound
from hitl_console.core import access, shared_runs
from hitl_console.core.locks import Lease, lock_leased_run
from hitl_console.core.models import Image, Run, RunStatus

# A file can be an image and a script at once. A browser must never take it for anything but the image.
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_FORMATS = {"image/png": "PNG", "image/jpeg": "JPEG", "image/webp": "WEBP"}


def from_base64(text: str) -> bytes:
    try:
        # The base64 command breaks its output into lines.
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Invalid("invalid", "Its data is not base64.") from None


def check(data: bytes, media_type: str) -> dict[str, Any]:
    """Decode the whole picture as the claimed type. Gives the fields of its `Image`."""
    # Late, so that a process which never meets an image does not load Pillow.
    from PIL import Image as Pillow

    if media_type not in _FORMATS:
        raise Invalid("invalid", f"Its media_type must be one of {', '.join(_FORMATS)}.")
    if len(data) > limits.IMAGE_BYTES:
        message = f"The image has {len(data):,} bytes; the limit is {limits.IMAGE_BYTES >> 20} MiB."
        raise Invalid("evidence_too_large", message)
    too_large = Invalid("evidence_too_large", f"The image has over {limits.IMAGE_PIXELS:,} pixels.")
    try:
        with Pillow.open(BytesIO(data), formats=[_FORMATS[media_type]]) as picture:
            width, height = picture.size
            if width * height > limits.IMAGE_PIXELS:
                raise too_large
            # Phones add further frames to a JPEG, and browsers ignore those.
            if media_type != "image/jpeg" and getattr(picture, "is_animated", False):
                raise Invalid("invalid", "The image is animated. Send a still one.")
            picture.load()
    except Invalid:
        raise
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning):
        raise too_large from None
    except Exception:
        # Pillow's decoders raise errors of many classes for a damaged file.
        raise Invalid("invalid", f"Its data is not a whole {_FORMATS[media_type]} image.") from None
    return {"media_type": media_type, "width": width, "height": height, "data": data}


def get_in_request(actor: Actor, request_id: UUID, image_id: UUID) -> Image:
    return _get(image_id, request=access.get_request(actor, request_id))


def get_in_run(actor: Actor, run_id: UUID, image_id: UUID) -> Image:
    run = access.get_run(actor, run_id)
    if shared_runs.among(actor, [run]):
        raise NotFound("image")
    return _get(image_id, run=run)


def response_for(image: Image) -> HttpResponse:
    return HttpResponse(bytes(image.data), content_type=image.media_type, headers=_HEADERS)


def store_output(lease: Lease, checked: Sequence[dict[str, Any]]) -> None:
    """Replaces those of an attempt that was cut off just before the run could succeed."""
    with transaction():
        run = lock_leased_run(lease)
        run.images.all().delete()
        Image.objects.bulk_create(Image(run=run, position=at, **fields) for at, fields in enumerate(checked))


def outputs_of(runs: Iterable[Run]) -> dict[UUID | None, list[Image]]:
    """By run, without their data."""
    succeeded = [run for run in runs if run.status == RunStatus.SUCCEEDED]
    found = defaultdict(list)
    for image in Image.objects.filter(run__in=succeeded).defer("data").order_by("position"):
        found[image.run_id].append(image)
    return found


def _get(image_id: UUID, **owner: Any) -> Image:
    if image := Image.objects.filter(pk=image_id, **owner).first():
        return image
    raise NotFound("image")
