from argparse import ArgumentParser
from typing import Any

from hitl_console.accounts.actors import SHELL
from hitl_console.cli.base import ConsoleCommand
from hitl_console.core import pausing


class Command(ConsoleCommand):
    help = "Pause or resume an agent."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        pause = verbs.add_parser("pause", help="stop its runs before their next model or tool call")
        pause.add_argument("name")
        verbs.add_parser("resume", help="let its runs go on").add_argument("name")

    def handle(self, *, verb: str, name: str, **_: Any) -> None:
        if verb == "pause":
            agent = pausing.pause(actor=SHELL, agent=name).agent
            self.stdout.write(f"{agent} is paused. Calls that have started will finish.")
        else:
            self.stdout.write(f"{pausing.resume(actor=SHELL, agent=name)} is not paused.")
