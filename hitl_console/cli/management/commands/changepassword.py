from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError


class Command(BaseCommand):
    """In place of Django's own, which would leave no event."""

    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?")

    def handle(self, **_: Any) -> None:
        raise CommandError("Run `hitl-console user link NAME`, and set the password at that link.")
