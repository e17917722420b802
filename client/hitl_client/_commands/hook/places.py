"""What rules cannot see from the console: where the paths in a call really lead.

Whatever is left out here sends the call to a person.
"""

# Importing pathlib would take time from every call.
# ruff: noqa: PTH117, PTH118

import os
import re
from contextlib import suppress
from typing import Any

from . import checks
from .project import MOST_PATHS, Project

_PATH_FIELDS = ("file_path", "path", "notebook_path")
_PATCHED = r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)"
_COMMAND_CHARACTERS = 10_000


def context_for(tool: str, arguments: dict[str, Any], cwd: str, project: str) -> dict[str, Any]:
    if not os.path.isabs(project):
        return {}
    context: dict[str, Any] = {"project": os.path.realpath(project)}
    # On Windows, the same tools run PowerShell, and a file has other names.
    if os.name == "posix" and os.path.isabs(cwd):
        with suppress(ValueError):
            context |= _facts(tool, arguments, cwd, project)
    return context


def _facts(tool: str, arguments: dict[str, Any], cwd: str, project: str) -> dict[str, Any]:
    texts = {name: value for name, value in arguments.items() if isinstance(value, str)}
    if tool in ("Bash", "Shell"):
        # Only Cursor's tool takes a folder, by either name.
        folder, *others = {texts[name] for name in ("working_directory", "cwd") if texts.get(name)} or {"."}
        command = texts.get("command", "").replace("\\\n", "")
        if others or folder.startswith("~") or (tool == "Bash" and folder != "."):
            return {}
        is_short = len(command) <= _COMMAND_CHARACTERS
        return checks.facts_of(command, Project(project, os.path.join(cwd, folder))) if is_short else {}
    if tool in ("apply_patch", "ApplyPatch"):
        names = [name for text in texts.values() for name in re.findall(_PATCHED, text)]
    elif tool.startswith(("mcp__", "MCP:")):
        names = []
    else:
        names = [texts[name] for name in _PATH_FIELDS if name in texts] or ["."] * (tool in ("Grep", "Glob"))
    if not names:
        return {}
    place = Project(project, cwd)
    # Hosts trim a path and expand its tilde, each in its own way.
    plain = [name for name in names[:MOST_PATHS] if name == name.strip() and not name.startswith("~")]
    return {"paths": {name: place.describe(name, tool == "Grep") for name in plain if name.isprintable()}}
