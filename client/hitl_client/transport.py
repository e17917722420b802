"""Carrying exchanges over httpx."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import httpx

from .connection import REPLY_SECONDS, Exchange, NoReply, Outgoing, Reply, drive

# Each waiting call holds a connection, and httpx would make the 101st queue behind them.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)
_T = TypeVar("_T")


def carry_out(exchange: Exchange[_T], http: httpx.Client) -> _T:
    return drive(exchange, partial(send, http))


def send(http: httpx.Client, outgoing: Outgoing) -> Reply:
    with _or_no_reply():
        return _reply(http.send(_request(outgoing)))


async def send_async(http: httpx.AsyncClient, outgoing: Outgoing) -> Reply:
    with _or_no_reply():
        return _reply(await http.send(_request(outgoing)))


@contextmanager
def _or_no_reply() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise NoReply from error


def _request(outgoing: Outgoing) -> httpx.Request:
    method, url, headers, content, read_seconds = outgoing
    timeout = httpx.Timeout(REPLY_SECONDS, read=read_seconds).as_dict()
    return httpx.Request(method, url, headers=headers, content=content, extensions={"timeout": timeout})


def _reply(response: httpx.Response) -> Reply:
    return Reply(response.status_code, response.headers.get("Retry-After", ""), response.content)
