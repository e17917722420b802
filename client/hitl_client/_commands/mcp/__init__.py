"""`hitl-client mcp`: a relay between an MCP client and a stdio server, which holds tool calls for people.

It imports no MCP library, so it does not depend on a version of the protocol.
"""

import logging
import math
import sys
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress

from ...api import Api
from .approvals import Approvals
from .relay import HOLD_SECONDS, Relay
from .server import Server

_USE_WITHIN_SECONDS = 3600


def main(arguments: list[str]) -> int:
    parser = ArgumentParser(
        prog="hitl-client mcp",
        usage="%(prog)s --name NAME [FLAGS] -- COMMAND...",
        description="Run a stdio MCP server, and hold its tool calls until the console approves them.",
        allow_abbrev=False,
    )
    parser.add_argument("--name", required=True, type=_name, help="what pages and rules call this server")
    parser.add_argument("--team", type=_name, help="the team that decides (default: any operator)")
    parser.add_argument(
        "--hold",
        type=_seconds,
        metavar="SECONDS",
        help=f"how long a call waits before the model is told to come back (default: {HOLD_SECONDS})",
    )
    parser.add_argument(
        "--use-within",
        type=_seconds,
        default=_USE_WITHIN_SECONDS,
        metavar="SECONDS",
        help="how long an approval waits for its call before it lapses (default: %(default)s)",
    )
    parser.add_argument(
        "--pass",
        action="append",
        default=[],
        dest="passed",
        metavar="TOOL",
        help="let this tool run with no request and no record",
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the server and its arguments")
    options = parser.parse_args(arguments)
    if options.use_within < 1:
        parser.error("argument --use-within: give at least 1 second")
    # Standard output belongs to the protocol.
    logging.basicConfig(stream=sys.stderr, format="hitl-client: %(message)s")
    # A server may send a number of any length, and its reply must still be read.
    sys.set_int_max_str_digits(0)
    try:
        api = Api(None, None, patience=300)
        approvals = Approvals(api, options.name, options.command, options.team, options.use_within)
        relay = Relay(Server(options.command), approvals, options.hold, options.passed)
    except ValueError as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"Cannot start {options.command[0]}: {error.strerror}.")
    return relay.run()


def _name(text: str) -> str:
    if not 0 < len(text.strip()) <= 200:
        raise ArgumentTypeError("give 1 to 200 characters")
    return text.strip()


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError("give a number of seconds, such as 45")
