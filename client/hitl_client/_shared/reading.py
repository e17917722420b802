"""Whether a shell line only reads what is visible in its project.

The console has the parser, and the hook has the files. So this runs twice: in the hook, on a rough reading of
the line, to note each fact that it needs; then in the console, on the true reading, with only those facts.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from . import programs
from .programs import Held, Wildcard, quoted

_MOST_FOLDERS = 16
_FILES = ("file", "hook")
_FAULTS = {
    "hidden": "is hidden",
    "outside": "is outside the project",
    "program": "is one of the project's own programs",
    "other": "is not an ordinary file or folder",
}
_REVISION = r"\w[\w~^-]*((/|\.{1,3})\w[\w~^-]*)*(\.\.\.?)?"
_TIP = r"(HEAD|(origin/)?(main|master))([~^][0-9]*)*"


class Command(NamedTuple):
    # What joins it to the command before: `&&`, `||`, `|` or `;`.
    joint: str
    words: list[str]
    # What follows each `<`.
    inputs: list[str]


class Facts(Protocol):
    def kind(self, path: str) -> str:
        """What the path leads to from the working folder, or nothing if that is not known."""

    def holds(self, check: str, folder: str, *words: str) -> bool:
        """Whether this check of the hook's has passed."""


def require_only_reads(line: Sequence[Command], facts: Facts) -> None:
    for command in line:
        programs.require_known(command.words)
    if facts.kind(".") != "folder":
        raise Held("the working folder is not a visible part of the project")
    # Where the shell may be if the last command succeeded, and if it failed.
    passed, failed, folders = {"."}, set[str](), set[str]()
    for place, command in enumerate(line):
        if command.joint == "&&":
            folders, passed = passed, set()
        elif command.joint == "||":
            folders, failed = failed, set()
        elif command.joint == ";":
            folders, passed, failed = passed | failed, set(), set()
        is_cd = command.words[0] == "cd"
        # Shells differ on whether that moves the rest of the line.
        if is_cd and any(each.joint == "|" for each in line[place : place + 2]):
            raise Held("the command changes folder inside a pipe")
        for folder in sorted(folders):
            passed.add(_Folder(folder, facts).after(command))
        failed |= folders
        if len(passed | failed) > _MOST_FOLDERS:
            raise Held("the command changes folder too often to follow")


class _Folder:
    def __init__(self, name: str, facts: Facts) -> None:
        self._name, self._facts = name, facts

    def after(self, command: Command) -> str:
        """Check the command, and give the folder that the shell is in if it succeeds."""
        program, *words = command.words
        self._require("text", [each for each in command.inputs if each != "/dev/null"])
        if program == "git":
            self._git(words)
            return self._name
        use, flags, operands = programs.parse(program, words)
        if use == "cd":
            return self._enter(operands[0])._name
        if use == "search":
            is_fed = program == "rg" and command.joint == "|" and not command.inputs
            self._search(program, programs.filters_in(program, flags), operands or ["."] * (not is_fed))
        elif use == "pair":
            self._search("grep", [], operands)
        elif use == "words":
            self._require("names", [each for each in operands if isinstance(each, Wildcard)])
        else:
            # A lone dash is standard input.
            self._require(use, [each for each in operands if each != "-" or use == "names"])
        return self._name

    def _path(self, word: str) -> str:
        return str(word) if self._name == "." else posixpath.join(self._name, word)

    def _kind(self, word: str) -> str:
        kind = self._facts.kind(self._path(word)) if word else ""
        if kind not in (*_FILES, "folder", "missing"):
            raise Held(f"{quoted(word)} {_FAULTS.get(kind, 'could not be looked up')}")
        return kind

    def _holds(self, check: str, *words: str) -> bool:
        return self._facts.holds(check, self._name, *words)

    def _require(self, use: str, operands: Iterable[str]) -> None:
        for word in operands:
            self._kind(word)
            if isinstance(word, Wildcard) and not self._holds(use, word):
                raise Held(f"{quoted(word)} may match more than the project's visible files")

    def _enter(self, word: str) -> "_Folder":
        if isinstance(word, Wildcard) or self._kind(word) != "folder" or not self._holds("cd", word):
            raise Held(f"{quoted(word)} may not lead to a folder of the project")
        return _Folder(self._path(word), self._facts)

    def _search(self, program: str, filters: list[str], operands: Sequence[str]) -> None:
        self._require("search", operands)
        for word in operands:
            if self._kind(word) == "folder" and not self._holds(program, word, *filters):
                raise Held(f"the command may read hidden files in {quoted(word)}")

    def _git(self, words: list[str]) -> None:
        if words[:1] == ["--no-pager"]:
            return self._git(words[1:])
        if words[:1] == ["-C"] and len(words) > 1:
            return self._enter(words[1])._git(words[2:])
        name = " ".join(["git", *words[:1]])
        end = words.index("--") if "--" in words and programs.takes_revisions(name) else len(words)
        use, flags, operands = programs.parse(name, words[1:end])
        if not self._holds("repository"):
            raise Held("git would not use the project's own repository")
        if use == "search":
            # git expands wildcards itself, and would take a name that is no file's for a commit's.
            if odd := [each for each in operands if _is_pathspec(each) or self._kind(each) == "missing"]:
                raise Held(f"{quoted(odd[0])} may match more than the project's visible files")
            self._search("grep", [], operands or ["."])
        elif use == "names":
            self._require(use, operands)
        elif use != "words":
            paths = words[end + 1 :]
            if end == len(words):
                paths = [w for w in operands if not isinstance(w, Wildcard) and self._kind(w) != "missing"]
                operands = [w for w in operands if isinstance(w, Wildcard) or w not in paths]
            self._history(words[0], flags, operands, paths)
        return None

    def _history(self, verb: str, flags: list[str], revisions: list[str], paths: list[str]) -> None:
        form = _REVISION + r"(:\w[\w.-]*(/\w[\w.-]*)*)?" * (verb == "show")
        for each in revisions:
            if isinstance(each, Wildcard) or not re.fullmatch(form, each):
                raise Held(f"git may take {quoted(each)} for something hidden")
        self._require("names", paths)
        shows_text = programs.shows_changes(verb, flags)
        if verb == "show" or shows_text:
            for name in (end for each in revisions for end in re.split(r"\.\.\.?", each.split(":")[0])):
                # A hash could be that of a hidden file's text.
                if name and not re.fullmatch(_TIP, name) and not self._holds("commit", name):
                    raise Held(f"{quoted(name)} is neither a commit nor a file")
        commits = [each for each in revisions if ":" not in each]
        if not shows_text or (revisions and not commits):
            return
        paths = [] if any(map(_is_pathspec, paths)) else paths
        if paths and all(self._kind(each) in _FILES for each in paths) and "--follow" not in flags:
            return
        staged = ["--cached"] * bool({"--cached", "--staged"} & set(flags))
        is_one_diff = verb == "diff" or (verb == "show" and not any(".." in each for each in commits))
        if not (is_one_diff and self._holds("git", verb, *staged, *commits, "--", *paths)):
            raise Held(f"“git {verb}” may show the text of a hidden file")


def _is_pathspec(word: str) -> bool:
    return isinstance(word, Wildcard) or bool(re.search(r"[*?\[\\]|^:", word))
