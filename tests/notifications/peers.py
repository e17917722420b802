"""What a destination points at, on loopback: a mail server and a webhook receiver."""

import email
import email.policy
import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

SECRET = "s3cr3t-t0ken"


class Mailbox:
    def __init__(self):
        self.mails = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._server = None

    def url(self, to="ops@example.com", password=SECRET):
        return f"mailto://console:{password}@127.0.0.1:{self.port}?from=console@example.com&to={to}"

    def start(self):
        self._server = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            auth_require_tls=False,
            authenticator=lambda *given: AuthResult(
                success=given[-1].password == SECRET.encode(), handled=False
            ),
        )
        self._server.start()

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def subjects(self, to="ops@example.com"):
        return [mail["Subject"] for mail in self.mails if mail["To"] == to]


@dataclass
class Call:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Refuses connections until started. `answer(call)` gives the status, and may take its time."""

    def __init__(self):
        self.calls = []
        self.connections = 0
        self.answer = lambda call: 204
        self.released = threading.Event()
        self._thread = None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler(), bind_and_activate=False)
        self.server.server_bind()
        self.port = self.server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/hooks/{SECRET}"

    def start(self):
        self.server.server_activate()
        self._thread = threading.Thread(target=self.server.serve_forever, args=[0.02])
        self._thread.start()
        return self

    def stop(self):
        self.released.set()
        if self._thread:
            self.server.shutdown()
        self.server.server_close()

    def stall(self):
        """Take each call, and answer none until `released` is set."""
        self.answer = lambda call: self.released.wait() and 204

    @property
    def types(self):
        return [call.json["type"] for call in self.calls]

    def _handler(receiver):
        class Handler(BaseHTTPRequestHandler):
            def handle(self):
                receiver.connections += 1
                with suppress(OSError):
                    super().handle()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
                receiver.calls.append(call)
                status = receiver.answer(call)
                if status == "trickle":
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                    while not receiver.released.wait(0.05):
                        self.wfile.write(b".")
                    return
                # As real servers do, it quotes the address in its errors.
                self.send_response(status, f"About {self.path}")
                self.send_header("Location", "/moved")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        return Handler
