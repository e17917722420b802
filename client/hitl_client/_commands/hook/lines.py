"""A rough reading of a shell line. The console has the parser: where this errs, the call goes to a person."""

import re

from ..._shared.programs import Wildcard
from ..._shared.reading import Command

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_TOKEN = rf"""#[^\n]*|[0-9&]?>[>&]?|&&|\|\||[|;\n<]|(?:{_QUOTED}|[^ \t\n|&;<>()'"\\])+"""


def commands_in(line: str) -> list[Command]:
    commands: list[Command] = []
    joint = ";"
    # What follows a `>` is kept apart.
    target: list[str] | None = None
    for token in re.findall(_TOKEN, line, re.DOTALL):
        if token in ("&&", "||", "|", ";", "\n"):
            joint = (joint or ";") if token == "\n" else token
        elif token == "<":
            target = commands[-1].inputs if commands else []
        elif token.lstrip("0123456789&").startswith(">"):
            target = []
        elif target is not None:
            target.append(_word(token))
            target = None
        elif not token.startswith("#"):
            if joint:
                commands.append(Command(joint, [], []))
            commands[-1].words.append(_word(token))
            joint = ""
    return commands


def _word(token: str) -> str:
    text, bare = token, token
    if set(token) & set("'\"\\"):
        text, bare = (re.sub(_QUOTED, each, token, flags=re.DOTALL) for each in (_unquoted, ""))
    return Wildcard(text) if set(bare) & set("*?[") or ("{" in bare and "," in bare) else text


def _unquoted(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == '"':
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    return text[1:-1] if text[0] == "'" else text[1]
