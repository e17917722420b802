"""The hook's way to the console. Loading httpx would take longer than all the rest of a call."""

import math
import os
import sys
import threading
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlsplit

from ...api import Api
from ...connection import REPLY_SECONDS, Exchange, NoReply, Outgoing, Reply, drive
from .events import HookError

if TYPE_CHECKING:
    from http.client import HTTPConnection

_T = TypeVar("_T")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


class Link:
    def __init__(self) -> None:
        if not os.environ.get("HITL_TOKEN", "").strip():
            raise HookError("HITL_TOKEN is not set where the coding agent runs.")
        self.api = Api(None, None, patience=math.inf)
        # A host may show standard error to the model, and the hook's answer already names any trouble.
        self.api.logs_outages = False
        # One thread withdraws while another still waits for its reply.
        self._own = threading.local()
        self._send = self._send_directly
        if any(name.lower() in _PROXIES and value for name, value in os.environ.items()):
            import httpx

            from ...transport import send

            self._send = partial(send, httpx.Client())

    def run(self, exchange: Exchange[_T]) -> _T:
        return drive(exchange, self._send)

    def _send_directly(self, outgoing: Outgoing) -> Reply:
        connection = getattr(self._own, "connection", None) or self._connect()
        from http.client import HTTPException

        self._own.connection, url = connection, urlsplit(outgoing.url)
        target = quote(url.path, safe="/%") + (url.query and f"?{url.query}")
        try:
            connection.request(outgoing.method, target, outgoing.content, outgoing.headers)
            connection.sock.settimeout(outgoing.read_seconds)
            response = connection.getresponse()
            return Reply(response.status, response.getheader("Retry-After", ""), response.read())
        except (OSError, HTTPException) as error:
            connection.close()
            raise NoReply from error

    def _connect(self) -> "HTTPConnection":
        url = urlsplit(self.api.url)
        if url.scheme == "http":
            # http.client then does without it.
            sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
            from http.client import HTTPConnection

            return HTTPConnection(url.netloc, timeout=REPLY_SECONDS)
        import ssl
        from http.client import HTTPSConnection

        # The same authorities as the rest of the client trusts, through httpx.
        file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        if not (file or folder):
            import certifi

            file = certifi.where()
        trust = ssl.create_default_context(cafile=file, capath=None if file else folder)
        return HTTPSConnection(url.netloc, timeout=REPLY_SECONDS, context=trust)
