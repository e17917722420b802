"""A project on this machine: what its paths lead to, and what its own tools say of it."""

# Importing pathlib would take time from every call.
# ruff: noqa: PTH111, PTH113, PTH116, PTH117, PTH118, PTH119, PTH120, PTH123

import os
import re
import stat
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from time import monotonic

MOST_PATHS = 100
# For all the looking that one call takes, however large the project.
_SECONDS = 2
_HOST_FOLDERS = (".claude", ".codex", ".cursor", ".git")
_INSTRUCTIONS = ("agents.md", "agents.override.md", "claude.md", "claude.local.md")
_SETTINGS = ("settings.json", "settings.local.json", "hooks.json", "config.toml", "mcp.json", "config")


class Project:
    def __init__(self, root: str, cwd: str) -> None:
        self._given, self.root, self.cwd = (
            os.path.normpath(root),
            os.path.realpath(root),
            os.path.realpath(cwd),
        )
        self.is_cwd_through_link = os.path.normpath(cwd) != self.cwd
        self._deadline = monotonic() + _SECONDS
        self._home = os.path.realpath(os.path.expanduser("~"))
        folders = [os.path.join(base, name) for base in (self.root, self._home) for name in _HOST_FOLDERS]
        folders += filter(None, map(os.environ.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME")))
        files = [f"{folder}/{name}" for folder in folders for name in _SETTINGS]
        files += [f"{self.root}/.mcp.json", f"{self._home}/.claude.json", f"{self._home}/.gitconfig"]
        self._settings = list(filter(os.path.isfile, files))
        # Any of these may be a link to a visible place. The last two hold this hook's own code.
        own = [*folders, *(f"{folder}/hooks" for folder in folders), *self._settings]
        own += [f"{sys.prefix}/lib", os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
        self._own = [
            real.casefold()
            for real in map(os.path.realpath, filter(os.path.lexists, own))
            if not is_within(self.root, f"{real}/worktrees")
        ]
        self._path = os.get_exec_path()
        self._own_path = [
            folder
            for folder in self._path
            if not os.path.isabs(folder) or self._has(os.path.realpath(folder))
        ]

    def require_time(self) -> None:
        if monotonic() > self._deadline:
            raise TimeoutError

    def describe(self, name: str, is_searched: bool = False) -> dict[str, str]:
        written = os.path.join(self.cwd, name)
        real = os.path.realpath(written)
        kind = self._kind(os.path.normpath(written), real)
        if kind == "file" and self._is_hook(real):
            kind = "hook"
        if kind == "folder" and is_searched and self.is_plain(real):
            kind = "plain_folder"
        return {"real": real.encode(errors="replace").decode(), "kind": kind}

    def kind(self, path: str) -> str:
        return self._kind(os.path.normpath(path), os.path.realpath(path))

    def _kind(self, written: str, real: str) -> str:
        base = self.root if self._has(written) else self._given
        # A home folder is no project.
        if not (self._has(real) and is_within(written, base)) or is_within(self._home, self.root):
            return "outside"
        if "/." in real[len(self.root) :] + written[len(base) :] or self._is_own(real):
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
        return "file"

    def _has(self, path: str) -> bool:
        return is_within(path, self.root)

    def _is_own(self, real: str) -> bool:
        return any(is_within(real.casefold(), own) for own in self._own)

    def _is_hook(self, real: str) -> bool:
        """Whether a host or git may load or run it with no call, as they do what their settings name."""
        name = real[len(self.root) + 1 :].casefold()
        if os.path.basename(name) in _INSTRUCTIONS:
            return True
        for text in self._settings_texts:
            folders = re.findall(r'hookspath *= *"?([^"\n]+)', text) if "hookspath" in text else []
            if (name in text and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w./-])", text)) or any(
                is_within(real.casefold(), os.path.normpath(os.path.join(self.root.casefold(), folder)))
                for folder in folders
            ):
                return True
        return False

    @cached_property
    def _settings_texts(self) -> list[str]:
        texts = []
        # That one has the paths of past sessions too.
        for settings in (each for each in self._settings if not each.endswith("/.claude.json")):
            with suppress(OSError), open(settings, errors="replace") as file:
                texts.append(file.read().casefold())
        return texts

    def is_plain(self, folder: str, endings: tuple[str, ...] = ("",), skipped: Collection[str] = ()) -> bool:
        """Whether no file with such an ending is hidden or behind a link, outside the skipped folders."""
        waiting = [(folder, False)]
        with suppress(OSError):
            while waiting:
                self.require_time()
                path, is_hidden = waiting.pop()
                with os.scandir(path) as entries:
                    for entry in entries:
                        is_odd = is_hidden or entry.name.startswith(".") or entry.is_symlink()
                        if not entry.is_dir():
                            if is_odd and entry.name.casefold().endswith(endings):
                                return False
                        elif entry.name not in skipped:
                            if entry.is_symlink() or (is_odd and endings == ("",)):
                                return False
                            waiting.append((entry.path, is_odd))
            return not self.holds_own(folder)
        return False

    def holds_own(self, folder: str) -> bool:
        inside = [own for own in self._own if is_within(own, folder.casefold())]
        return any("/." not in own[len(folder) :] for own in inside)

    def program(self, word: str, cwd: str) -> str:
        """The project's own program of that name, if PATH leads to one."""
        found = (os.path.join(cwd, folder, word) for folder in self._own_path)
        return next(filter(os.path.isfile, found), "")

    def is_repository(self, folder: str) -> bool:
        """Whether git would use the project's `.git`. It also takes a folder with a HEAD for a repository."""
        while folder != self.root and self._has(folder):
            if any(os.path.lexists(f"{folder}/{name}") for name in (".git", "HEAD")):
                return False
            folder = os.path.dirname(folder)
        is_whole = os.path.isfile(f"{folder}/.git") or os.path.isfile(f"{folder}/.git/HEAD")
        return folder == self.root and is_whole

    def output(self, folder: str, *command: str, most_code: int = 0) -> bytes | None:
        import subprocess

        self.require_time()
        if self.program(command[0], folder):
            return None
        path = os.pathsep.join(each for each in self._path if each not in self._own_path)
        with suppress(subprocess.SubprocessError):
            done = subprocess.run(
                command,
                cwd=folder,
                env=os.environ | {"PATH": path, "GIT_LITERAL_PATHSPECS": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._deadline - monotonic(),
            )
            return done.stdout if 0 <= done.returncode <= most_code else None
        return None


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
