"""A patch that Codex's model typed into the shell. Codex asks about the command, and then about the patch.

So the command is put to the console as the patch that it is, and the second question passes.
"""

import os
import re
from typing import NamedTuple

from .events import Event
from .hosts import Json

_TYPED = r"""\s*((?:cd (\w[\w./-]*) && )?)apply_patch <<(['"]?)(\w+)\3\n(\*\*\* Begin Patch\n.*?)\n\4\s*"""


class TypedPatch(NamedTuple):
    event: Event
    # What stands before `apply_patch`.
    lead: str

    def as_command(self, edited: Json) -> Json:
        end = f"END_{os.urandom(8).hex()}"
        return {"command": f"{self.lead}apply_patch <<'{end}'\n{edited['command']}\n{end}"}


def typed_patch(event: Event) -> TypedPatch | None:
    """Only where a shell would do the same, in case Codex leaves it to one."""
    command = event.input.get("command") if isinstance(event.input, dict) and len(event.input) == 1 else None
    is_likely = event.tool == "Bash" and isinstance(command, str) and "apply_patch <<" in command
    if not (found := is_likely and re.fullmatch(_TYPED, str(command), re.DOTALL)):
        return None
    lead, folder, quote, end, patch = found.groups()
    if end in patch.split("\n") or (not quote and re.search(r"[$`\\]", patch)):
        return None
    cwd = os.path.join(event.cwd, folder) if folder else event.cwd  # noqa: PTH118
    return TypedPatch(event._replace(tool="apply_patch", input={"command": patch}, cwd=cwd), lead)
