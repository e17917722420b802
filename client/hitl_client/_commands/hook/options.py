"""The hook's command line."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from typing import NoReturn

from .events import HookError
from .hosts import DEFAULT_SECONDS, HOSTS


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HookError(f"Its command is wrong: {message}.")


def parse(arguments: list[str]) -> Namespace:
    parser = _Parser(
        prog="hitl-client hook",
        description="Read a coding agent's hook event on standard input, and answer in that host's format. "
        "HITL_BASE_URL and HITL_TOKEN say which console decides.",
        epilog="To set it up, see `hitl-client hook settings --help` and `hitl-client hook rules --help`.",
    )
    add_to(parser)
    return parser.parse_args(arguments)


def add_to(parser: ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument("--team", help="who decides (default: any operator)")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        metavar="SECONDS",
        help=f"block the call if nobody has decided by then (default: {DEFAULT_SECONDS})",
    )


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 86_400:
            return float(text)
    raise ArgumentTypeError("give a number of seconds above 0, and at most 86400")
