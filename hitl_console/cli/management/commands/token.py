from argparse import ArgumentParser
from typing import Any

from hitl_console.accounts import tokens, users
from hitl_console.accounts.actors import SHELL
from hitl_console.cli.base import ConsoleCommand, comma_separated


class Command(ConsoleCommand):
    help = "Create an API token for a user, and print it and nothing else."

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = parser.add_subparsers(dest="verb", required=True).add_parser("create", help=self.help)
        create.add_argument("name", help="the user")
        create.add_argument(
            "--role", action="append", default=[], help="narrow the token to this role; repeats"
        )
        create.add_argument(
            "--agent",
            action="append",
            default=[],
            help="let it start, ask and read only as this agent; repeats",
        )
        create.add_argument("--label", default="From the command line", help="shown on the tokens page")

    def handle(self, *, name: str, role: list[str], agent: list[str], label: str, **_: Any) -> None:
        user, agents = users.find_user(name), [each for names in agent for each in names.split(",")]
        self.stdout.write(
            tokens.create_token(
                actor=SHELL, user=user, label=label, roles=comma_separated(role), agents=agents
            )
        )
