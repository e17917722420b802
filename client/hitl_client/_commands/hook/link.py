"""The hook's way to the console. Loading httpx would take longer than all the rest of a call."""

import math
import os
import socket
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import SplitResult, quote, urlsplit

from ...api import Api
from ...connection import REPLY_SECONDS, Exchange, NoReply, Outgoing, Reply, drive
from .events import HookError
from .replies import read_reply

if TYPE_CHECKING:
    from ssl import SSLContext

_T = TypeVar("_T")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


class Link:
    def __init__(self) -> None:
        if not os.environ.get("HITL_TOKEN", "").strip():
            raise HookError("HITL_TOKEN is not set where the coding agent runs.")
        self.api = Api(None, None, patience=math.inf)
        # A host may show standard error to the model, and the hook's answer already names any trouble.
        self.api.logs_outages = False
        self._send = self._send_directly
        if any(name.lower() in _PROXIES and value for name, value in os.environ.items()):
            import httpx

            from ...transport import send

            self._send = partial(send, httpx.Client())

    def run(self, exchange: Exchange[_T]) -> _T:
        return drive(exchange, self._send)

    def _send_directly(self, outgoing: Outgoing) -> Reply:
        url = urlsplit(outgoing.url)
        try:
            with self._connect(url) as connection:
                connection.sendall(_as_http(outgoing, url))
                connection.settimeout(outgoing.read_seconds)
                # It is wanted as soon as the reply is in, and loads while the console works.
                import hashlib  # noqa: F401

                with connection.makefile("rb") as stream:
                    return read_reply(stream)
        except OSError as error:
            raise NoReply from error

    def _connect(self, url: SplitResult) -> socket.socket:
        host, is_plain = url.hostname or "", url.scheme == "http"
        address = _in_ascii(host), url.port or (80 if is_plain else 443)
        connection = socket.create_connection(address, REPLY_SECONDS)  # type: ignore[arg-type]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection if is_plain else self._trust.wrap_socket(connection, server_hostname=host)

    @cached_property
    def _trust(self) -> "SSLContext":
        import ssl

        # The same authorities as the rest of the client trusts, through httpx.
        file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        if not (file or folder):
            import certifi

            file = certifi.where()
        return ssl.create_default_context(cafile=file, capath=None if file else folder)


def _as_http(outgoing: Outgoing, url: SplitResult) -> bytes:
    """The headers are our own, and `Connection` has checked the token."""
    target, content = quote(url.path, safe="/%") + (url.query and f"?{url.query}"), outgoing.content or b""
    name, colon, port = url.netloc.rpartition("@")[2].partition(":")
    host = _in_ascii(name).decode() + colon + port
    own = {"Host": host, "Content-Length": len(content), "Accept-Encoding": "identity", "Connection": "close"}
    headers = "".join(f"{name}: {value}\r\n" for name, value in (own | outgoing.headers).items())
    return f"{outgoing.method} {target} HTTP/1.1\r\n{headers}\r\n".encode() + content


def _in_ascii(host: str) -> bytes:
    """Given text, a socket loads the codec even for a name that needs none."""
    return host.encode("ascii" if host.isascii() else "idna")
