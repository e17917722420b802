"""`@register`, and what it has collected."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload

from hitl_console.base.errors import Invalid
from hitl_console.core.terms import clean_stages

Factory = TypeVar("Factory", bound=Callable[[], Any])

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


@dataclass(frozen=True)
class Registration:
    name: str
    factory: Callable[[], Any]
    file: Path
    line: int
    # The framework's default settings for this agent, such as its model, if it has its own.
    defaults: Any = None
    team: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


# Keyed by name and source line, so that a file imported under two module names still registers once.
registrations: dict[tuple[str, str], Registration] = {}


def _clean_team(team: Any) -> str:
    try:
        return str(clean_stages([{"team": team}])[0]["team"])
    except Invalid as problem:
        raise ValueError(problem.message) from None


@overload
def register(name: str, team: str | None = None) -> Callable[[Factory], Factory]: ...
@overload
def register(name: Factory, team: str | None = None) -> Factory: ...
def register(name: Any, team: Any = None) -> Any:
    """Make a function that builds an Agent, Pipeline or Workflow available under `name`.

    The function is called afresh for each attempt of each run. Its docstring describes the agent.
    `team` decides the agent's requests that name no team, and that no route rule matches.
    """
    # Not inspect.stack(), which goes through every loaded module, and so would for each agent.
    caller = sys._getframe(1)
    file, line = Path(caller.f_code.co_filename).resolve(), caller.f_lineno

    def add(agent: str, factory: Any) -> Any:
        if not isinstance(agent, str) or not _NAME.fullmatch(agent):
            raise ValueError(
                f"An agent's name takes up to 100 letters, digits, '.', '_' or '-', not {agent!r}."
            )
        if not callable(factory):
            raise TypeError(
                "Register a function that builds the agent, not the agent: each attempt needs a new one."
            )
        registration = Registration(agent, factory, file, line, team=_clean_team(team))
        registrations.pop((agent, registration.place), None)
        registrations[agent, registration.place] = registration
        return factory

    return add(name.__name__, name) if callable(name) else lambda factory: add(name, factory)
