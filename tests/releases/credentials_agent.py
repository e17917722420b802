"""The agent whose runs are in `0.4.0/credentials`. Never change what it asks or in what order.

Each credential holds `pw9`, and then a word for where it came from.
"""

from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import ask, requires_hitl
from hitl_console.testing import ScriptedPromptDriver, call

happened = []


def url(word):
    return f"postgres://app:pw9{word}@db/shop"


class Vault(BaseTool):
    @activity({"description": "Ungated.", "schema": Schema({"password": str})})
    def login(self, password):
        happened.append("login")
        return InfoArtifact(f"Signed in with {password}. Use {url('result')}, with pw9variable.")

    @activity({"description": "Gated.", "schema": Schema({"database": str, "rows": int, "card": str})})
    @requires_hitl(
        summary="Drop {rows} from {database}",
        preview=lambda call: f"psql {call.args['database']}",
        redact=["card"],
        min_approvals=2,
    )
    def drop(self, database, rows, card):
        happened.append((database, rows, card))
        return InfoArtifact(f"Dropped from {database}")

    @activity({"description": "Asks."})
    def choose(self):
        happened.append(ask("Which one?", choices=[url("first"), url("second")]))
        return InfoArtifact("Chosen.")

    @activity({"description": "Fails."})
    def fail(self):
        raise RuntimeError(f"Cannot reach {url('error')}")


def script(turn):
    verb = turn.input.split()[0]
    if verb == "recall":
        return "It was pw9login."
    if turn.number:
        happened.append(turn.results[-1])
        return " | ".join(turn.results)
    arguments = {"database": url("call"), "rows": 5, "card": "4000-0003"} if verb == "drop" else {}
    return [call("Vault.login", password="pw9login"), call(f"Vault.{verb}", **arguments)]


def build():
    return Agent(tools=[Vault()], prompt_driver=ScriptedPromptDriver(script))
