"""The facts that tell whether a shell line only reads. What is not found out in time counts as unsafe."""

# Importing pathlib would take time from every call.
# ruff: noqa: PTH112, PTH118, PTH119

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..._shared.programs import Held
from ..._shared.reading import require_only_reads
from . import lines
from .project import MOST_PATHS, Project, is_within

_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "diff.autoRefreshIndex=false")
# Given these, git looks at no other file.
_HIDDEN = (":(top,glob)**/.*", ":(top,glob)**/.*/**")


class _CannotTell(Exception):
    pass


def facts_of(line: str, project: Project) -> dict[str, Any]:
    commands, facts = lines.commands_in(line), _Facts(project)
    facts.kind(".")
    with suppress(Held):
        require_only_reads(commands, facts)
    # Of the other words, only those that name something: any other could be a password.
    for word in dict.fromkeys(word for each in commands for word in (*each.words, *each.inputs)):
        if word and os.path.lexists(os.path.join(project.cwd, word)):
            facts.kind(word)
    # Here a word that is missed would let the call pass, so quotes count for nothing.
    for word in set(re.findall(r"\w+", re.sub(r"""['"\\]""", "", line))):
        for folder in facts.folders:
            if real := project.program(word, folder):
                facts.paths[word] = {"real": real, "kind": "program"}
    passed = [list(map(str, check)) for check, holds in facts.checks.items() if holds]
    return {"paths": facts.paths} | ({"checks": passed} if passed else {})


class _Facts:
    """Finds out what it is asked, and keeps the answers for the console."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.paths: dict[str, dict[str, str]] = {}
        self.checks: dict[tuple[str, ...], bool] = {}
        self.folders = {project.cwd}

    def kind(self, path: str) -> str:
        if path not in self.paths and path.isprintable() and len(self.paths) < MOST_PATHS:
            found = self.paths[path] = self._project.describe(path)
            if found["kind"] in ("file", "hook") and not os.path.lexists(
                os.path.join(self._project.cwd, path)
            ):
                found["kind"] = "missing"
        return self.paths.get(path, {}).get("kind", "")

    def holds(self, check: str, folder: str, *words: str) -> bool:
        if (key := (check, folder, *words)) not in self.checks:
            real = os.path.realpath(os.path.join(self._project.cwd, folder))
            try:
                self.checks[key] = all(map(str.isprintable, words)) and self._check(check, real, *words)
            except (OSError, _CannotTell):
                self.checks[key] = False
        return self.checks[key]

    def _check(self, check: str, folder: str, *words: str) -> bool:
        match check:
            case "cd":
                self.folders.add(os.path.join(folder, words[0]))
                return self._is_entered_as_written(words[0])
            case "repository":
                return self._project.is_repository(folder)
            case "commit":
                name = f"{words[0]}^{{commit}}"
                return self._project.output(folder, *_GIT, "rev-parse", "--verify", name) is not None
            case "git":
                return self._changes_nothing_hidden(folder, *words)
            case "grep":
                return self._grep_skips_hidden(folder, *words)
            case "rg":
                return self._rg_skips_hidden(folder, *words)
        return self._matches_only_visible(check, folder, words[0])

    def _is_entered_as_written(self, target: str) -> bool:
        """A shell tries CDPATH first, and goes up by the way that it came, which may be through a link."""
        if os.environ.get("CDPATH") and target.split("/")[0] not in ("", ".", ".."):
            return False
        return ".." not in target.split("/") or not self._project.is_cwd_through_link

    def _changes_nothing_hidden(self, folder: str, verb: str, *words: str) -> bool:
        flags = ["--numstat", "--no-renames", "--no-textconv", "-z", *["--format=", "-m"] * (verb == "show")]
        only = _HIDDEN if words.index("--") == len(words) - 1 else ()
        changes = self._project.output(folder, *_GIT, verb, *flags, *words, *only)
        return changes is not None and not re.search(rb"[\t/]\.", changes)

    def _grep_skips_hidden(self, folder: str, name: str, *filters: str) -> bool:
        skipped = [m[1] for each in filters if (m := re.fullmatch(r"--exclude-dir=([\w.-]+)", each))]
        # Any other filter of files could bring the rest back.
        chosen = [
            re.fullmatch(r"--include=\*([\w.-]+)", each)
            for each in filters
            if not each.startswith("--exclude-dir=")
        ]
        endings = tuple(each[1].casefold() for each in chosen if each) if chosen and all(chosen) else ("",)
        return self._project.is_plain(os.path.realpath(os.path.join(folder, name)), endings, skipped)

    def _rg_skips_hidden(self, folder: str, name: str, *filters: str) -> bool:
        """It does, unless its settings, a filter or an ignore file's `!.env` says otherwise."""
        real = os.path.realpath(os.path.join(folder, name))
        if self._project.is_plain(real):
            return True
        if os.environ.get("RIPGREP_CONFIG_PATH") or self._project.holds_own(real):
            return False
        files = self._project.output(folder, "rg", "--files", "--null", *filters, "--", name, most_code=1)
        if files is None:
            return False
        return not re.search(rb"[\0/]\.", (b"\0" + files).replace(b"\0" + os.fsencode(name), b"\0"))

    def _matches_only_visible(self, use: str, folder: str, pattern: str) -> bool:
        choices = _choices(pattern)
        found = [each for choice in choices for each in self._matches(folder, choice)]
        # bash passes a wildcard on as it is if nothing matches.
        for name in (*choices, *found):
            self._project.require_time()
            kind = self._project.kind(path := os.path.join(folder, name))
            # Its program would take it for a flag.
            if name.startswith("-") or kind in ("outside", "other"):
                return False
            if kind == "hidden" and use != "names" and not (use == "text" and os.path.isdir(path)):
                return False
            if use == "search" and kind == "folder" and not self._project.is_plain(os.path.realpath(path)):
                return False
        # A shell can be set to drop a wildcard that matches nothing, and the search is then of its folder.
        return bool(found) or use != "search"

    def _matches(self, folder: str, pattern: str) -> list[str]:
        """At least what any shell would match, whatever its locale, and even if set to match hidden names."""
        names = ["/" * pattern.startswith("/")]
        for part in filter(None, pattern.split("/")):
            form = re.sub(r"\[[^]]*\]|[*?]", "\0", part)
            if form == part:
                names = [os.path.join(name, part) for name in names]
                continue
            # bash lets such a one match `..`, and zsh has more forms of `**`.
            if part.startswith(".") or ("**" in part and part != "**"):
                raise _CannotTell
            pieces = [re.escape(each) for each in form.casefold().split("\0")]
            inner = "".join(f"(?>.*?{each})" for each in pieces[1:-1])
            fits = re.compile(f"{pieces[0]}{inner}.*{pieces[-1]}", re.DOTALL).fullmatch
            inside = [each for name in names for each in self._inside(folder, name, part == "**")]
            names = names * (part == "**") + [n for n in inside if fits(os.path.basename(n).casefold())]
        return [name for name in names if os.path.lexists(os.path.join(folder, name))]

    def _inside(self, folder: str, name: str, is_deep: bool) -> Iterator[str]:
        waiting = [name] if os.path.isdir(os.path.join(folder, name)) else []
        if waiting and not is_within(os.path.realpath(os.path.join(folder, name)), self._project.root):
            raise _CannotTell
        while waiting:
            with os.scandir(os.path.join(folder, name := waiting.pop())) as entries:
                for entry in entries:
                    self._project.require_time()
                    yield (path := os.path.join(name, entry.name))
                    if is_deep and entry.is_dir(follow_symlinks=False):
                        waiting.append(path)


def _choices(pattern: str) -> list[str]:
    """`{a,b}.py` is `a.py` and `b.py`."""
    choices = [""]
    for place, part in enumerate(re.split(r"\{([^{}]*,[^{}]*)\}", pattern)):
        choices = [start + each for start in choices for each in (part.split(",") if place % 2 else [part])]
        if len(choices) > MOST_PATHS:
            raise _CannotTell
    return choices
