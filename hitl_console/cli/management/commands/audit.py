import re
from argparse import ArgumentParser, ArgumentTypeError
from dataclasses import fields
from datetime import UTC, date, datetime, timedelta
from typing import Any
from uuid import UUID

from django.core.management import CommandError

from hitl_console.audit import export, query
from hitl_console.audit.verify import verify
from hitl_console.cli.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Verify or export the history."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        checking = actions.add_parser("verify", help="Check the chain, and print its head.")
        checking.add_argument(
            "--head", type=_head, metavar="SEQ:MAC", help="A head printed earlier, to notice a cut tail."
        )
        writing = actions.add_parser("export", help="Write events to standard output, oldest first.")
        writing.add_argument("--format", choices=export.MEDIA_TYPES, default="jsonl")
        for name in ("person", "agent", "tool", "outcome", "kind", "search"):
            writing.add_argument(f"--{name}", default="")
        writing.add_argument("--since", type=_moment, metavar="DATE", help="UTC, unless it names an offset.")
        writing.add_argument("--until", type=_end, metavar="DATE", help="A date is included whole.")
        for name in ("run", "request"):
            writing.add_argument(f"--{name}", type=UUID, dest=f"{name}_id", metavar="ID")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] == "verify":
            report = verify(options["head"])
            if report.fault:
                raise CommandError(f"The chain is broken. {report.fault}")
            self.stdout.write(f"The chain is whole: {report.events:,} entries.\nHead: {report.head}")
            return
        wanted = query.EventFilter(**{part.name: options[part.name] for part in fields(query.EventFilter)})
        try:
            for piece in export.export(query.scan(wanted), options["format"]):
                self.stdout.write(piece, ending="")
        except BrokenPipeError:
            raise SystemExit(1) from None


def _head(text: str) -> tuple[int, str]:
    if found := re.fullmatch(r"(?:head:\s*)?([1-9]\d*:[0-9a-f]{64}|0:)", text.strip().lower()):
        seq, mac = found[1].split(":")
        return int(seq), mac
    raise ArgumentTypeError("give it as `audit verify` printed it: a number, a colon and 64 hex digits")


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not like 2026-01-31 or 2026-01-31T09:00+01:00") from None


def _end(text: str) -> datetime:
    try:
        date.fromisoformat(text.strip())
        return _moment(text) + timedelta(days=1)
    except (ValueError, OverflowError):
        return _moment(text)
