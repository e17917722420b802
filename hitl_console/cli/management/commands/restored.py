from typing import Any

from hitl_console.accounts.actors import SHELL
from hitl_console.audit import keys
from hitl_console.cli.base import ConsoleCommand, require_tables
from hitl_console.core import restores


class Command(ConsoleCommand):
    help = "Declare that the database has gone back in time, as with a snapshot of the whole machine."
    # Noticing the restore first would leave this command no approvals to count.
    preparations = (require_tables, keys.require)

    def handle(self, **_: Any) -> None:
        self.stdout.write(str(restores.declare(SHELL)))
