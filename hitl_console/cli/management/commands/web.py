from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from hitl_console.base import environment
from hitl_console.cli import processes, redis_server
from hitl_console.cli.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Serve the pages, sockets and API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        redis_server.require_url(settings.HITL_REDIS_URL)
        processes.require_free_port(host, port)
        if not environment.text("HITL_BASE_URL"):
            settings.HITL_BASE_URL = f"http://127.0.0.1:{port}"
        # Importing Daphne installs Twisted's reactor, which other commands must not get.
        from hitl_console.cli import web_server

        web_server.serve(host, port)
