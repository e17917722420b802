from django.core.management.commands import migrate

from hitl_console.cli.base import ConsoleCommand


class Command(ConsoleCommand, migrate.Command):
    help = "Create the database's tables, or bring them up to this version."
    needs_tables = False
