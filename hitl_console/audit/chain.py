"""How events are sealed. Stored logs depend on every byte of this."""

import hashlib
import hmac
import json
from collections.abc import Sequence
from datetime import UTC
from functools import cache

from hitl_console.audit.models import Entry, Event


@cache
def key_id(key: str) -> str:
    return hmac.new(key.encode(), b"key id", "sha256").hexdigest()[:16]


def content_digest(salt: str, payload: str | None) -> str:
    """Salted, so that an erased payload cannot be guessed from what remains."""
    return "erased" if payload is None else hashlib.sha256(f"{salt}:{payload}".encode()).hexdigest()


def seal(event: Event, previous_mac: str, key: str) -> str:
    return _mac([previous_mac, event.seq], event, key)


def sign(event: Entry, key: str) -> str:
    """The MAC that an event has until it is sealed."""
    return _mac(["unsealed"], event, key)


def _mac(place: Sequence[object], event: Entry, key: str) -> str:
    covered = [
        *place,
        event.at.astimezone(UTC).isoformat(timespec="microseconds"),
        event.kind,
        event.actor,
        event.via,
        str(event.run_id or ""),
        str(event.request_id or ""),
        event.agent,
        event.tool,
        event.outcome,
        event.digest,
        event.key_id,
    ]
    return hmac.new(key.encode(), json.dumps(covered).encode(), "sha256").hexdigest()
