from django.core.management.commands import shell

from hitl_console.audit import keys
from hitl_console.cli.base import ConsoleCommand


class Command(ConsoleCommand, shell.Command):
    """Django's own, after the check of the audit key: what is typed here can write to the log."""

    preparations = (keys.require,)
