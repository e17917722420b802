import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from dataclasses import fields
from datetime import date, datetime, timedelta
from typing import Any
from uuid import UUID

from django.core.management import CommandError
from django.db import DatabaseError

from hitl_console.accounts.actors import SHELL
from hitl_console.audit import export, formats, keys, query, verifications
from hitl_console.audit.verify import verify
from hitl_console.cli.base import ConsoleCommand, moment, require_tables
from hitl_console.core.history import export as decisions_export
from hitl_console.core.history.query import ACTIONS, STATUSES, DecisionFilter, matching
from hitl_console.core.models import Kind


class Command(ConsoleCommand):
    help = "Verify or export the history."
    # It does not look for a restore, since someone may run it to check a backup.
    preparations = (require_tables,)

    def add_arguments(self, parser: ArgumentParser) -> None:
        tasks = parser.add_subparsers(dest="task", required=True)
        checking = tasks.add_parser("verify", help="Check the chain, and print its head.")
        checking.add_argument(
            "--head", type=_head, metavar="SEQ:MAC", help="A head printed earlier, to notice a cut tail."
        )
        events = tasks.add_parser("export", help="Write events to standard output, oldest first.")
        _add_export_options(events, "person", "outcome", "kind")
        events.add_argument("--request", type=UUID, dest="request_id", metavar="ID")
        decisions = tasks.add_parser("decisions", help="Write one row for each request, oldest first.")
        _add_export_options(decisions, "voter")
        for name, choices in (("type", Kind.values), ("status", STATUSES), ("action", ACTIONS)):
            decisions.add_argument(f"--{name}", default="", help=", ".join(choices))
        tasks.add_parser(
            "replace-lost-key", help="Go on with a new audit key, if the old one is lost for good."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["task"] == "verify":
            keys.require()
            self._verify(options["head"] or verifications.head_to_reach())
        elif options["task"] == "replace-lost-key":
            keys.replace_lost(SHELL)
            self.stdout.write(
                "The history goes on with the new key. Back it up, and give it to every process. "
                "Earlier entries can be read, but not verified."
            )
        elif options["task"] == "export":
            events = query.scan(_filter(query.EventFilter, options))
            self._write(export.export(events, options["format"]))
        else:
            matches = matching(SHELL, _filter(DecisionFilter, options))
            self._write(decisions_export.export(SHELL, matches, options["format"]))

    def _verify(self, earlier_head: tuple[int, str] | None) -> None:
        report = verify(earlier_head)
        try:
            verifications.save(report, SHELL, earlier_head)
        except DatabaseError as error:
            # An auditor may well verify a replica, or with an account that can only read.
            cause = str(error).strip().partition("\n")[0]
            self.stderr.write(f"The History page will not show this result: {cause}")
        if report.fault:
            raise CommandError(f"The chain is broken. {report.fault}")
        self.stdout.write(f"The chain is whole: {report.events:,} entries.\nHead: {report.head}")

    def _write(self, pieces: Iterator[str]) -> None:
        try:
            for piece in pieces:
                self.stdout.write(piece, ending="")
        except BrokenPipeError:
            raise SystemExit(1) from None


def _add_export_options(parser: ArgumentParser, *own_filters: str) -> None:
    parser.add_argument("--format", choices=formats.MEDIA_TYPES, default="jsonl")
    for name in ("search", "agent", "tool", *own_filters):
        parser.add_argument(f"--{name}", default="")
    parser.add_argument("--since", type=moment, metavar="DATE", help="UTC, unless it names an offset.")
    parser.add_argument("--until", type=_end, metavar="DATE", help="A date is included whole.")
    parser.add_argument("--run", type=UUID, dest="run_id", metavar="ID")


def _filter(kind: Any, options: dict[str, Any]) -> Any:
    return kind(**{part.name: options[part.name] for part in fields(kind) if part.name in options})


def _head(text: str) -> tuple[int, str]:
    if found := re.fullmatch(r"(?:head:\s*)?([1-9]\d*:[0-9a-f]{64}|0:)", text.strip().lower()):
        seq, mac = found[1].split(":")
        return int(seq), mac
    raise ArgumentTypeError("give it as `audit verify` printed it: a number, a colon and 64 hex digits")


def _end(text: str) -> datetime:
    try:
        date.fromisoformat(text.strip())
        return moment(text) + timedelta(days=1)
    except (ValueError, OverflowError):
        return moment(text)
