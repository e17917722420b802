"""Signed calls to other programs, as Standard Webhooks specifies."""

import asyncio
import base64
import hmac
import secrets
import socket
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from ipaddress import ip_address
from typing import Any
from uuid import uuid4

import httpx
from django.conf import settings

from hitl_console.audit.models import Event
from hitl_console.base import clock
from hitl_console.base.db import release_connection, transaction
from hitl_console.base.errors import invalid_field
from hitl_console.base.values import dump_json
from hitl_console.core.models import Request, Run
from hitl_console.notifications import addresses, early, failures, links, retries
from hitl_console.notifications.models import Destination

# Details that the console or an admin wrote.
_NOT_CONTENT = {
    *(
        "risk",
        "team",
        "teams",
        "min_approvals",
        "editable",
        "redact",
        "expires_at",
        "escalate_to",
        "use_within",
    ),
    *("version", "by", "rule", "stages", "needs", "teams_before", "revealed"),
}
_FROM_CALLER = {"context", "on_behalf_of"}
_tls_context = cache(httpx.create_ssl_context)


def new_signing_key() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def forget_expired_key(destination: Destination) -> None:
    if destination.overlap_ends_at and not destination.is_in_overlap:
        with transaction():
            ended = Destination.objects.filter(pk=destination.pk, overlap_ends_at__lte=clock.now())
            ended.update(secret_old_signing_key="", overlap_ends_at=None)


def service_of(url: str) -> str:
    """The receiver's host, which is all of its address that may be shown."""
    with suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16:
            return parsed.netloc.decode()
    raise invalid_field("url", "A webhook's address looks like https://example.com/hooks/console.")


def send_event(destination: Destination, event: Event) -> None:
    withheld = early.withheld(event.run_id, event.at)
    data = {
        "seq": event.seq,
        "run_id": event.run_id and str(event.run_id),
        "request_id": event.request_id and str(event.request_id),
        "agent": event.agent,
        "tool": event.tool,
        "actor": event.actor,
        "via": event.via,
        "outcome": event.outcome,
        "url": links.request(event.request_id) if event.request_id else links.run(event.run_id),
        "context": withheld.mask(_context_of(event), keep_labels=True),
        "details": _details_of(event, withheld),
    }
    release_connection()
    # The time is part of the id because a restored database uses sequence numbers again.
    message_id = f"evt_{event.seq}_{event.at:%Y%m%d%H%M%S%f}"
    _send(destination, message_id, event.kind, event.at, data)


def send_test(destination: Destination) -> None:
    _send(destination, f"test_{uuid4().hex}", "destination.test", clock.now(), {"name": destination.name})


def _details_of(event: Event, withheld: early.Withheld) -> dict[str, Any] | None:
    return event.data and {
        name: value if name in _NOT_CONTENT else withheld.mask(value, keep_labels=name in _FROM_CALLER)
        for name, value in event.data.items()
        if name != "input"
    }


def _context_of(event: Event) -> dict[str, Any]:
    """Read when it is sent, so that what was redacted or erased since stays out."""
    model, row_id = (Request, event.request_id) if event.request_id else (Run, event.run_id)
    return model.objects.filter(pk__in=[row_id]).values_list("context", flat=True).first() or {}


def _signature(key: str, message_id: str, timestamp: str, body: bytes) -> str:
    secret = base64.b64decode(key.removeprefix("whsec_"))
    mac = hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(mac).decode()}"


def _send(destination: Destination, message_id: str, kind: str, at: datetime, data: dict[str, Any]) -> None:
    body = dump_json({"type": kind, "timestamp": at.isoformat(), "data": data}).encode()
    timestamp = str(int(datetime.now(UTC).timestamp()))
    keys = [destination.secret_signing_key]
    if destination.is_in_overlap:
        keys.append(destination.secret_old_signing_key)
    headers = {
        "content-type": "application/json",
        "user-agent": "hitl-console",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(_signature(key, message_id, timestamp, body) for key in keys),
    }
    request = httpx.Request("POST", destination.secret_url, headers=headers, content=body)
    try:
        # One limit for the whole call: httpx's own start again with every byte that trickles in.
        response = asyncio.run(asyncio.wait_for(_post(request), settings.HITL_DELIVERY_TIMEOUT_SECONDS))
    except TimeoutError:
        raise failures.timed_out() from None
    except (httpx.TransportError, OSError) as error:
        raise failures.described(f"connect: {error}") from None
    if not response.is_success:
        failure = failures.answered(response.status_code)
        failure.retry_after = retries.asked_for(response.headers.get("retry-after", ""))
        failure.is_gone = response.status_code == httpx.codes.GONE
        raise failure


async def _post(request: httpx.Request) -> httpx.Response:
    """Connect to the very addresses that were judged, so that a second look-up cannot give another."""
    url = request.url
    if url.userinfo:
        request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
    host = url.raw_host.decode()
    *preferred, last = await _permitted_addresses(host)
    request.extensions = {"sni_hostname": host}
    for address in preferred:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await _post_to(address, request, settings.HITL_DELIVERY_TIMEOUT_SECONDS / 4)
    return await _post_to(last, request, None)


async def _permitted_addresses(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    refusals = {
        str(address): addresses.refused_as(ip_address(address), settings.HITL_WEBHOOK_ALLOWED_NETWORKS)
        for *_, (address, *_) in found
    }
    if permitted := [address for address, refusal in refusals.items() if not refusal]:
        return permitted
    address, kind = next(iter(refusals.items()))
    raise failures.SendFailed(
        f"Not sent: {address} is a {kind} address. To allow it, list it in HITL_WEBHOOK_ALLOWED_NETWORKS."
    )


async def _post_to(address: str, request: httpx.Request, connect_seconds: float | None) -> httpx.Response:
    request.url = request.url.copy_with(host=address)
    request.extensions["timeout"] = {"connect": connect_seconds}
    # A bare transport follows no redirect, uses no proxy and does not log the address, as a client would.
    async with httpx.AsyncHTTPTransport(verify=_tls_context()) as transport:
        response = await transport.handle_async_request(request)
        await response.aclose()
        return response
