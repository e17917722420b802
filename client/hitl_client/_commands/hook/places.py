"""What rules cannot see from the console: where the paths in a call really lead.

Whatever is left out here sends the call to a person. So a command is split roughly, with no parser.
"""

# Importing pathlib would take time from every call.
# ruff: noqa: PTH111, PTH113, PTH116, PTH117, PTH118, PTH119, PTH120, PTH123

import os
import re
import shlex
import stat
import sys
from contextlib import suppress
from typing import Any

_PATH_FIELDS = ("file_path", "path", "notebook_path")
_PATCHED = re.compile(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)")
_COMMAND_CHARACTERS = 10_000
_PATHS = 100
# For all the folders of one call.
_ENTRIES = 5000
_PROGRAM_RUNS = 4
_PROGRAM_SECONDS = 1
_HOST_FOLDERS = (".claude", ".codex", ".cursor", ".git")
_INSTRUCTIONS = ("agents.md", "agents.override.md", "claude.md", "claude.local.md")
_SETTINGS = ("settings.json", "settings.local.json", "hooks.json", "config.toml", "mcp.json", "config")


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
        return _of_command(command, _Project(project, os.path.join(cwd, folder))) if is_short else {}
    if tool in ("apply_patch", "ApplyPatch"):
        names = [name for text in texts.values() for name in _PATCHED.findall(text)]
    elif tool.startswith(("mcp__", "MCP:")):
        names = []
    else:
        names = [texts[name] for name in _PATH_FIELDS if name in texts] or ["."] * (tool in ("Grep", "Glob"))
    if not names:
        return {}
    place = _Project(project, cwd)
    # Hosts trim a path and expand its tilde, each in its own way.
    plain = [name for name in names[:_PATHS] if name == name.strip() and not name.startswith("~")]
    return {"paths": {name: place.describe(name, tool == "Grep") for name in plain if name.isprintable()}}


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = ["."]
    # A quote in a comment looks unclosed.
    with suppress(ValueError):
        words.extend(lexer)
    return [word for word in dict.fromkeys(words) if word and word.isprintable()]


def _of_command(command: str, project: "_Project") -> dict[str, Any]:
    words = _words(command)
    # Only words that name something: any other could be a password.
    names = [word for word in words if os.path.lexists(os.path.join(project.cwd, word))][:_PATHS]
    paths = {name: project.describe(name, "grep" in words or "rg" in words) for name in names}
    for path in paths.values() if "rg" in words else ():
        if path["kind"] == "folder" and project.rg_skips_hidden(path["real"]):
            path["kind"] = "rg_folder"
    # Here a word that is missed would let the call pass, so quotes count for nothing.
    for word in set(re.findall(r"\w+", re.sub(r"""['"\\]""", "", command))):
        if real := project.program(word):
            paths[word] = {"real": real, "kind": "program"}
    facts: dict[str, Any] = {"paths": paths}
    if "git" in words and project.is_repository():
        facts["git"] = {"only_visible_changes": project.only_visible_changes()} if "diff" in words else {}
    return facts


class _Project:
    def __init__(self, root: str, cwd: str) -> None:
        self._given, self._root, self.cwd = (
            os.path.normpath(root),
            os.path.realpath(root),
            os.path.realpath(cwd),
        )
        self._entries, self._runs = _ENTRIES, _PROGRAM_RUNS
        self._home = os.path.realpath(os.path.expanduser("~"))
        folders = [os.path.join(base, name) for base in (self._root, self._home) for name in _HOST_FOLDERS]
        folders += filter(None, map(os.environ.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME")))
        files = [f"{folder}/{name}" for folder in folders for name in _SETTINGS]
        files += [f"{self._root}/.mcp.json", f"{self._home}/.claude.json", f"{self._home}/.gitconfig"]
        self._settings = list(filter(os.path.isfile, files))
        # Any of these may be a link to a visible place. The last two hold this hook's own code.
        own = [*folders, *(f"{folder}/hooks" for folder in folders), *self._settings]
        own += [f"{sys.prefix}/lib", os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
        self._own = [
            real.casefold()
            for real in map(os.path.realpath, filter(os.path.lexists, own))
            if not _is_within(self._root, f"{real}/worktrees")
        ]
        self._path = os.get_exec_path()
        self._own_path = [
            folder
            for folder in self._path
            if not os.path.isabs(folder) or self._has(os.path.realpath(folder))
        ]

    def describe(self, name: str, is_searched: bool) -> dict[str, str]:
        written = os.path.join(self.cwd, name)
        real = os.path.realpath(written)
        kind = self._kind(os.path.normpath(written), real)
        if kind == "folder" and is_searched and self._is_plain(real):
            kind = "plain_folder"
        return {"real": real.encode(errors="replace").decode(), "kind": kind}

    def _kind(self, written: str, real: str) -> str:
        base = self._root if self._has(written) else self._given
        # A home folder is no project.
        if not (self._has(real) and _is_within(written, base)) or _is_within(self._home, self._root):
            return "outside"
        if "/." in real[len(self._root) :] + written[len(base) :] or self._is_own(real):
            return "hidden"
        # After a link, `..` leads to one place for the system, and to another for a host that tidies paths.
        if os.path.realpath(written) != real:
            return "other"
        try:
            status = os.stat(real)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                return "other"
        else:
            if stat.S_ISDIR(status.st_mode):
                return "folder"
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                return "other"
        return "hook" if self._is_hook(real) else "file"

    def _has(self, path: str) -> bool:
        return _is_within(path, self._root)

    def _is_own(self, real: str) -> bool:
        return any(_is_within(real.casefold(), own) for own in self._own)

    def _is_hook(self, real: str) -> bool:
        """Whether a host or git may load or run it with no call, as they do what their settings name."""
        name = real[len(self._root) + 1 :].casefold()
        if os.path.basename(name) in _INSTRUCTIONS:
            return True
        for settings in self._settings:
            with suppress(OSError), open(settings, errors="replace") as file:
                # The first has the paths of past sessions too.
                text = "" if settings.endswith("/.claude.json") else file.read().casefold()
                folders = re.findall(r'hookspath *= *"?([^"\n]+)', text)
                if (name in text and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w./-])", text)) or any(
                    _is_within(real.casefold(), os.path.normpath(os.path.join(self._root.casefold(), folder)))
                    for folder in folders
                ):
                    return True
        return False

    def _is_plain(self, folder: str) -> bool:
        """Whether it has no hidden name and no link, at any depth."""
        waiting = [folder]
        with suppress(OSError):
            while waiting:
                with os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        self._entries -= 1
                        if self._entries < 0 or entry.name.startswith(".") or entry.is_symlink():
                            return False
                        if entry.is_dir():
                            waiting.append(entry.path)
            return not self._holds_own(folder)
        return False

    def _holds_own(self, folder: str) -> bool:
        inside = [own for own in self._own if _is_within(own, folder.casefold())]
        return any("/." not in own[len(folder) :] for own in inside)

    def program(self, word: str) -> str:
        """The project's own program of that name, if PATH leads to one."""
        found = (os.path.join(self.cwd, folder, word) for folder in self._own_path)
        return next(filter(os.path.isfile, found), "")

    def is_repository(self) -> bool:
        """Whether git would use the project's `.git`. It also takes a folder with a HEAD for a repository."""
        folder = self.cwd
        while folder != self._root and self._has(folder):
            if any(os.path.lexists(f"{folder}/{name}") for name in (".git", "HEAD")):
                return False
            folder = os.path.dirname(folder)
        is_whole = os.path.isfile(f"{folder}/.git") or os.path.isfile(f"{folder}/.git/HEAD")
        return folder == self._root and is_whole

    def only_visible_changes(self) -> bool:
        options = ("--no-optional-locks", "-c", "core.fsmonitor=false")
        changes = self._output(
            self._root, "git", *options, "status", "--porcelain", "-uno", "--no-renames", "-z"
        )
        return changes is not None and not re.search(rb"(^|\0)...\.|/\.", changes)

    def rg_skips_hidden(self, folder: str) -> bool:
        """It does, unless its settings say otherwise, or an ignore file has a line such as `!.env`."""
        if os.environ.get("RIPGREP_CONFIG_PATH") or self._holds_own(folder):
            return False
        files = self._output(folder, "rg", "--files", "--null")
        return files is not None and not re.search(rb"(^|[\0/])\.", files)

    def _output(self, folder: str, *command: str) -> bytes | None:
        import subprocess

        self._runs -= 1
        if self._runs < 0 or self.program(command[0]):
            return None
        path = os.pathsep.join(each for each in self._path if each not in self._own_path)
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                command,
                cwd=folder,
                env=os.environ | {"PATH": path},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_PROGRAM_SECONDS,
            )
        return None


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
