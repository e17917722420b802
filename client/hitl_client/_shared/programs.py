"""The programs that only read, and the flags with which they do, in GNU's and BSD's versions alike."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_QUOTED_CHARACTERS = 60


class Held(Exception):
    """The line may do more than read. The message follows "No rule allowed it:"."""


class Wildcard(str):
    """A word that the shell may expand into any number of paths."""


class _Program(NamedTuple):
    # What it does with its operands. It shows their `names` or their `text`, goes through folders in a
    # `search` or for a `pair`, or takes them as mere `words`. git's `history` also takes revisions.
    use: str
    # Each flag must match. A space stands between a flag and its value, <n> is a number and <t> any text.
    flags: str = ""
    # The form of the pattern or script that comes first, unless `-e` gives it.
    script: str = ""
    # The form of every other operand, and how many there may be.
    operand: str = ""
    most: int | None = None


_SED_PATTERN = r"/([^/\\\n\[]|\\[^\nc]|\[\^?+([^][/\\\n]|\[:[a-z]+:\])+\])*/"
_SED_PLACE = rf"(<n>|\$|{_SED_PATTERN})"
_SED_STEP = rf"({_SED_PLACE}(,({_SED_PLACE}|\+<n>))?)?([pdq=]|s{_SED_PATTERN}([^/\\\n]|\\[^\n])*/[gp]*)"
_SED = rf"{_SED_STEP}(;\x20*{_SED_STEP})*;?"
_AWK_TEST = r"N[RF]\x20*([<>]=?|==)\x20*<n>\x20*"
_AWK_PRINT = r"""\{\x20*print(\x20|,|\$<n>|\$NF\b|\bN[RF]\b|"[^"\\\n]*")*+;?\x20*\}"""
_AWK = rf"({_AWK_TEST}((&&|\|\||,)\x20*{_AWK_TEST})*)?({_AWK_PRINT})?"
# These load files, or show the environment.
_JQ = r"(?!(?s:.*)(\$|(?<![.\w])(env|import|include|modulemeta)\b|\.\.env))<t>"
_SEARCH = "-[{0}]+|-[{0}]*([ABCm] ?<n>|e <t>)|--(color=(never|auto)|(max-count|context)[= ]<n>)"
_SEARCH += "|--(line-number|ignore-case|fixed-strings|word-regexp|files-with-matches|count|only-matching)"
_RG_FILTER = "-[gtT] ?<t>|--(glob|type|type-not)[= ]<t>|--(sort[= ]path|max-depth[= ]<n>)"
_FIND = "-(i?name|i?path|i?regex|printf) <t>|-type [dfl]|-(maxdepth|mindepth|mtime|mmin|size) [+-]?<n>[ckMG]?"
_STAT = "--(stat(=<n>)?|shortstat|numstat|name-only|name-status|summary|compact-summary|no-patch)|-s"
_PATCH = "-p|--patch|-U<n>|--unified=<n>|--check|--word-diff"
_DIFF = f"{_STAT}|{_PATCH}|-[bwM]|--(no-color|color=never|no-ext-diff|no-renames|diff-filter=[A-Za-z]+)"
# %G would run gpg.
_FORMAT = r"--(oneline|decorate|no-decorate|abbrev-commit|date=<t>|(format|pretty)=(?!(?s:.*)%\W?G)<t>)"
_COMMITS = (
    "-(n ?)?<n>|-i|--(all|no-merges|merges|first-parent|reverse|(max-count|since|until|author|grep)[= ]<t>)"
)
_NAME = r"\w[\w.+-]*"

_PROGRAMS = {
    "cd": _Program("cd", operand="[^+]<t>?", most=1),
    **dict.fromkeys(("true", "false", "whoami"), _Program("words", most=0)),
    "pwd": _Program("words", "-[LP]", most=0),
    "uname": _Program("words", "-[amrs]+", most=0),
    "date": _Program("words", "-u", operand=r"\+<t>", most=1),
    "echo": _Program("words"),
    # With other formats, it can set a variable.
    "printf": _Program("words", script=r"([^%\\]|\\[nt]|%%|%-?[0-9]*s)*"),
    "which": _Program("words", "-a", operand=_NAME),
    "command -v": _Program("words", operand=_NAME),
    **dict.fromkeys(("basename", "dirname"), _Program("words")),
    "tr": _Program("words", "-[cds]+", most=2),
    "ls": _Program("names", "-[1ACFGRSadhilnprst]+|--(color(=(never|auto))?|all|group-directories-first)"),
    "tree": _Program("names", "-[adfFi]+|-L <n>|-[IP] <t>|--(dirsfirst|gitignore|noreport)"),
    "du": _Program("names", "-[achkms]+|-d ?<n>|--max-depth=<n>"),
    "stat": _Program("names", "-c <t>|--format=<t>"),
    "realpath": _Program("names"),
    "test": _Program("names", "-[defrsx]", most=1),
    "find": _Program("names", _FIND + "|-(not|o|or|a|and|prune|print0?|empty)|[!()]"),
    "rg --files": _Program("names", f"--(files|hidden|no-ignore)|-u+|{_RG_FILTER}"),
    "cat": _Program("text", "-[AETbenstv]+"),
    "nl": _Program("text", "-b ?[at]|-[vw] ?<n>"),
    "wc": _Program("text", "-[Lclmw]+"),
    **dict.fromkeys(
        ("head", "tail"), _Program("text", "-[cn] ?[+-]?<n>|-<n>|-[qv]|--(lines|bytes)=[+-]?<n>")
    ),
    "sort": _Program("text", "-[Vbfghnru]+|-[Vbfghnru]*(k ?[0-9][0-9.,bhnr]*|t ?[^\0])"),
    # A second file is written to.
    "uniq": _Program("text", "-[cdiu]+", most=1),
    "cut": _Program("text", "-d ?[^\0]|-[bcf] ?[0-9,-]+|-s"),
    "column": _Program("text", "-t|-s ?[^\0]"),
    "comm": _Program("text", "-[123]+"),
    "cmp": _Program("text", "-s"),
    "file": _Program("text", "-[bi]+"),
    "od": _Program("text", "-[bcx]+"),
    **dict.fromkeys(("tac", "rev", "md5sum", "sha256sum", "shasum"), _Program("text")),
    "sed": _Program("text", f"-[nEr]+|-[nEr]*e {_SED}", _SED),
    "awk": _Program("text", "-F ?[^\0]", _AWK),
    "jq": _Program("text", "-[MScerjs]+", _JQ),
    "diff": _Program("pair", "-[Bbiqruwy]+|-U ?<n>|--(brief|unified)", most=2),
    "grep": _Program(
        "text", _SEARCH.format("EFHILPRachilnoqrsvwx") + "|--(include|exclude|exclude-dir)=<t>", "<t>"
    ),
    "rg": _Program(
        "search",
        _SEARCH.format("FHINPSUcilnoqsvwx")
        + f"|{_RG_FILTER}|-M ?<n>|--(no-heading|heading|smart-case|no-filename|with-filename|color never)",
        "<t>",
    ),
    "git status": _Program("names", "-[bs]+|-u(no|all)?|--(short|branch|porcelain(=v?[12])?|ignored)"),
    "git ls-files": _Program("names", "-[cdmo]+|--(cached|modified|others|exclude-standard)"),
    "git grep": _Program("search", _SEARCH.format("EFHILPchilnovw"), "<t>"),
    "git branch": _Program("words", "-[arv]+|--(all|list|show-current|merged|no-merged)", most=0),
    "git tag": _Program("words", "-l|--list|--sort=-?(version:refname|v:refname|creatordate)", most=0),
    "git remote": _Program("words", most=0),
    **dict.fromkeys(("git stash", "git worktree"), _Program("words", script="list", most=0)),
    "git describe": _Program("words", "--(tags|always|abbrev=<n>)", most=0),
    "git rev-parse": _Program(
        "history", "--(abbrev-ref|short|verify|show-toplevel|is-inside-work-tree|git-dir)"
    ),
    "git merge-base": _Program("history"),
    "git rev-list": _Program("history", f"{_COMMITS}|--(count|left-right)"),
    "git shortlog": _Program("history", "-[ens]+|--(all|no-merges)"),
    "git log": _Program("history", f"{_DIFF}|{_FORMAT}|{_COMMITS}|--(graph|follow)"),
    "git show": _Program("history", f"{_DIFF}|{_FORMAT}"),
    "git diff": _Program("history", f"{_DIFF}|--(cached|staged)"),
    "git blame": _Program("history", r"-L ?<n>,\+?<n>|-[sw]"),
}
# In BSD's other programs, whatever follows an operand is one too.
_FLAGS_ANYWHERE = ("grep", "rg", "git", "find", "tree", "ls")


def quoted(word: str) -> str:
    return f"“{word[:_QUOTED_CHARACTERS]}{'…' * (len(word) > _QUOTED_CHARACTERS)}”"


def require_known(words: Sequence[str]) -> None:
    name = words[0]
    if not (name == "git" or words[:2] == ["command", "-v"] or (name in _PROGRAMS and " " not in name)):
        raise _unknown(name)


def takes_revisions(name: str) -> bool:
    return name in _PROGRAMS and _PROGRAMS[name].use == "history"


def parse(name: str, words: list[str]) -> tuple[str, list[str], list[str]]:
    """What it does with its operands, its flags, and those operands. A NUL joins a flag to its value."""
    if name == "command":
        name, words = "command -v", words[1:]
    if name == "echo":
        return "words", [], words
    program = _PROGRAMS.get("rg --files" if name == "rg" and words[:1] == ["--files"] else name)
    if program is None:
        raise _unknown(name)
    flags, operands = _split(name, program, words)
    if program.script and not any(re.match("-[A-Za-z]*e\0", each) for each in flags):
        if not operands or isinstance(operands[0], Wildcard) or not _fits(program.script, operands[0]):
            raise _unknown_with(name, operands[:1])
        operands = operands[1:]
    for place, word in enumerate(operands):
        is_extra = program.most is not None and (place >= program.most or isinstance(word, Wildcard))
        if is_extra or (program.operand and not _fits(program.operand, word)):
            raise _unknown_with(name, [word])
    if name == "cd" and not operands:
        raise Held("“cd” alone leaves the project")
    is_recursive = name == "grep" and any(re.match("-[A-Za-z]*[rR]", each) for each in flags)
    return "search" if is_recursive else program.use, flags, operands


def filters_in(name: str, flags: Sequence[str]) -> list[str]:
    """The flags that choose which files a search reads."""
    if name == "grep":
        return [each for each in flags if each.startswith(("--include", "--exclude"))]
    return [part for each in flags if _fits(_RG_FILTER, each) for part in each.split("\0")]


def shows_changes(verb: str, flags: Sequence[str]) -> bool:
    """Whether this git command prints files' text."""
    if verb in ("diff", "show") and not any(_fits(_STAT, each) for each in flags):
        return True
    return verb == "blame" or any(_fits(_PATCH, each) for each in flags)


def _split(name: str, program: _Program, words: list[str]) -> tuple[list[str], list[str]]:
    flags: list[str] = []
    operands: list[str] = []
    waiting = words[::-1]
    while waiting:
        word = waiting.pop()
        if name == "find":
            is_flag = bool(flags) or word.startswith(("-", "(", ")", "!"))
        else:
            is_flag = word.startswith("-") and (word != "-" or program.use != "text")
        if not is_flag:
            operands.append(word)
            continue
        is_in_place = not operands or name.split()[0] in _FLAGS_ANYWHERE
        if word == "--" and is_in_place and name not in ("find", "cd", "test"):
            return flags, operands + waiting[::-1]
        # Whatever such a word matches, it is still that flag.
        is_fixed = not isinstance(word, Wildcard) or re.match(r"--(include|exclude|exclude-dir)=[^{]", word)
        if waiting and not (_fits(program.flags, word) or isinstance(waiting[-1], Wildcard)):
            word = f"{word}\0{waiting.pop()}"
        if not (is_in_place and is_fixed and _fits(program.flags, word)):
            raise _unknown_with(name, word.split("\0")[:1])
        flags.append(word)
    return flags, operands


def _fits(form: str, word: str) -> bool:
    pattern = form.replace(" ", "\0").replace("<n>", "[0-9]+").replace("<t>", "(?:[^\0]+)")
    return re.fullmatch(pattern, word) is not None


def _unknown(name: str) -> Held:
    return Held(f"{quoted(name)} is not among the commands that only read")


def _unknown_with(name: str, words: Sequence[str]) -> Held:
    given = "".join(f" when given {quoted(each)}" for each in words)
    return Held(f"“{name}” may do more than read visible files{given}")
