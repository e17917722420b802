import sys
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from textwrap import indent
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.utils.text import Truncator

from hitl_console.cli.base import ConsoleCommand
from hitl_console.cli.terminal import printable

_REPEATS, _TROUBLE = 1, 2
_LINE_CHARACTERS = 1000


class Command(BaseCommand):
    help = (
        "Put each case to today's agent for one model turn. No tool runs, and no server is needed. "
        "Exits with 1 if the agent repeats a call that people denied or edited, and otherwise with 2 if a "
        "case could not run."
    )
    requires_system_checks: list[str] = []
    suppressed_base_arguments = ConsoleCommand.suppressed_base_arguments

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("place", type=Path, metavar="DIR", help="a folder of cases, or one file")
        parser.add_argument("--agent", type=str.strip, default="", help="only this agent's cases")
        parser.add_argument("--jobs", type=int, default=4, help="cases at once (default: %(default)s)")
        parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
        parser.add_argument("--strict", action="store_true", help="also exit with 1 if a case has changed")
        parser.add_argument(
            "--accept",
            action="store_true",
            help="add the new calls of changed cases to their files, as right",
        )

    def handle(
        self, *, place: Path, agent: str, jobs: int, junit: Path | None, strict: bool, accept: bool, **_: Any
    ) -> None:
        if jobs < 1:
            raise CommandError("--jobs must be at least 1.", returncode=_TROUBLE)
        if not place.exists():
            raise CommandError(f"There is no {place}. Run `hitl-console cases export`.", returncode=_TROUBLE)
        # Late, so that --help does not wait for Griptape.
        from hitl_console.cli import evaluation
        from hitl_console.cli.junit import write
        from hitl_console.griptape.agents.loading import load_agents
        from hitl_console.griptape.patches.hooks import HookError
        from hitl_console.griptape.rehearsal import rehearse

        if not (cases := evaluation.read_cases(place, agent)):
            raise CommandError(f"{place} has no case{f' of {agent}' * bool(agent)}.", returncode=_TROUBLE)
        try:
            # Without its hooks, Griptape would run the tools.
            rehearse()
        except HookError as error:
            raise CommandError(str(error), returncode=_TROUBLE) from None
        self._say(f"Running {len(cases):,} case{'s' * (len(cases) != 1)}.")
        results = []
        try:
            for result in evaluation.run(cases, load_agents(settings.HITL_AGENTS), jobs):
                results.append(result := evaluation.accept(result) if accept else result)
                self._say(f"[{len(results)}/{len(cases)}] {result.status.upper()} {result.name}")
                details = (Truncator(line).chars(_LINE_CHARACTERS) for line in result.details)
                self._say(indent("\n".join([result.verdict.message, *details]), "    "))
            if junit:
                write(junit, sorted(results, key=lambda result: result.name))
        except OSError as error:
            raise CommandError(f"Cannot write its results: {error}", returncode=_TROUBLE) from None
        counts = Counter(result.status for result in results)
        shown = [status for status in evaluation.STATUSES if counts[status] or status == evaluation.PASSED]
        self._say(", ".join(f"{counts[status]:,} {status}" for status in shown) + ".")
        if any(result.verdict.new_calls for result in results):
            self._say("Read the calls of each changed case. If they are right, run it again with --accept.")
        if counts[evaluation.FAILED] or (strict and counts[evaluation.CHANGED]):
            sys.exit(_REPEATS)
        if counts[evaluation.CANNOT_RUN]:
            sys.exit(_TROUBLE)

    def _say(self, text: str) -> None:
        self.stdout.write(printable(text))
        self.stdout.flush()
