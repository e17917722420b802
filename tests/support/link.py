"""A link to the database that can stall: a proxy on loopback that keeps its connections open and silent."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

# What a worker sends to store a start marker.
MARKER_COMMIT = (b"core_step", b"'started'", b"COMMIT")


class Link:
    def __init__(self, database_url):
        target = urlsplit(database_url)
        self._target = ("127.0.0.1", target.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = database_url.replace(f":{target.port}/", f":{self._listener.getsockname()[1]}/")
        self._flowing = threading.Event()
        self._trigger, self._matches_to_pass = None, 0

    def __enter__(self):
        self.resume()
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.resume()
        _hang_up(self._listener)
        self._listener.close()

    def is_stalled(self):
        return not self._flowing.is_set()

    def stall(self):
        self._trigger = None
        self._flowing.clear()

    def stall_after(self, *parts, passing=0):
        """A message with all these parts still reaches the database. Its reply, and all else, is held."""
        self._trigger, self._matches_to_pass = parts, passing

    def resume(self):
        self._trigger = None
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, suppress(OSError):
            # Small, so that the database soon cannot write to a stalled link.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
            server.connect(self._target)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._carry, args=[server, client, False], daemon=True)
            replies.start()
            self._carry(client, server, True)
            replies.join()

    def _carry(self, source, sink, may_trigger):
        with suppress(OSError):
            while data := source.recv(65536):
                self._flowing.wait()
                if may_trigger and (parts := self._trigger) and all(part in data for part in parts):
                    self._matches_to_pass -= 1
                    if self._matches_to_pass < 0:
                        self.stall()
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(sink)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
