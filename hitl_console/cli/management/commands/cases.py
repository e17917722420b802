from argparse import ArgumentParser
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.template.defaultfilters import pluralize

from hitl_console.accounts.actors import SHELL
from hitl_console.cli.base import ConsoleCommand, moment, require_tables
from hitl_console.cli.terminal import printable
from hitl_console.core import data_keys
from hitl_console.core.models import Agent, Run


class Command(ConsoleCommand):
    help = "Write the calls that people decided as test cases, for `hitl-console eval`."
    # It only reads, so it also works on a backup or a replica.
    preparations = (require_tables, data_keys.require)

    def add_arguments(self, parser: ArgumentParser) -> None:
        tasks = parser.add_subparsers(dest="task", required=True)
        export = tasks.add_parser(
            "export", help="Write a file for each call that people denied, edited or approved."
        )
        export.add_argument("folder", type=Path, metavar="DIR")
        export.add_argument("--agent", type=str.strip, default="", help="only this agent's calls")
        export.add_argument("--since", type=moment, metavar="DATE", help="UTC, unless it names an offset.")

    def handle(self, *, folder: Path, agent: str, since: datetime | None, **_: Any) -> None:
        if agent and not (
            Agent.objects.filter(name__iexact=agent) or Run.objects.filter(agent__iexact=agent).exists()
        ):
            raise CommandError(f"No agent {agent!r} has run in this console.")
        # Late, so that --help does not wait for Griptape.
        from hitl_console.griptape.cases.exporting import export

        try:
            report = export(actor=SHELL, folder=folder, agent=agent, since=since)
        except OSError as error:
            raise CommandError(f"Cannot write to {folder}: {error.strerror}.") from None
        decisions = Counter(case.decision for _, case in report.written)
        total = decisions.total()
        split = ", ".join(f"{count:,} {decision}" for decision, count in decisions.most_common())
        lines = [
            *(f"Removed {path}, as its run was erased." for path in report.removed),
            *(f"Took what was erased or masked since out of {path}." for path in report.cleaned),
            *(f"{broken}. It was left as it is." for broken in report.broken),
            *(f"{path} cannot be run. {case.incomplete}" for path, case in report.written if case.incomplete),
            *(f"Left out {count:,}: {why}." for why, count in report.left_out.items()),
            f"Wrote {total:,} case{pluralize(total)} to {folder}{split and f': {split}'}."
            + f" It had {report.already_there:,} already." * bool(report.already_there),
        ]
        self.stdout.write(printable("\n".join(lines)))
