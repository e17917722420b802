from contextlib import suppress
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.commands import migrate

from hitl_console.audit import keys
from hitl_console.cli.base import ConsoleCommand
from hitl_console.core import restores


class Command(ConsoleCommand, migrate.Command):
    help = "Create the database's tables, or bring them up to this version."
    preparations = ()

    def handle(self, *args: Any, **options: Any) -> None:
        super().handle(*args, **options)
        # An event must not be sealed with the wrong key. The next command names a key that is missing.
        with suppress(ImproperlyConfigured):
            keys.require()
            restores.notice()
