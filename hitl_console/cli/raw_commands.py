"""Recording the use of one of Django's own commands, as the console cannot tell what that changes."""

from argparse import ArgumentParser
from typing import Any

from hitl_console.accounts.actors import SHELL
from hitl_console.audit import log
from hitl_console.base.db import transaction
from hitl_console.cli.base import ConsoleCommand


class RecordUse(ConsoleCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **_: Any) -> None:
        with transaction():
            log.record("command.run", SHELL, {"name": name})
