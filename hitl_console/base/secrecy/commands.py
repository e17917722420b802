"""Passwords that are known by their place in a command. To most programs, `-p` means something else."""

import re
from collections.abc import Iterator

from hitl_console.base.secrecy import shapes
from hitl_console.base.secrecy.quoting import Quotes
from hitl_console.base.secrecy.shapes import Span

_OPTIONS = r"(?:[^\n;|&]|(?<=\\)\n){0,200}?(?<=\s)"
_GAP = r"(?:\s|\\n|(?<=\n)[+-]){1,40}+"
_LOGIN = rf"login{_GAP}\S{{1,100}}+{_GAP}"
_MACHINE = rf"machine{_GAP}[\w.:-]{{1,100}}+{_GAP}password[ \t]++"
_LOGINS = ("docker", "podman", "nerdctl", "buildah", "skopeo", "az", "oc", "cf")
_MYSQL = ("mysql", "mysqldump", "mysqladmin", "mariadb")
PROGRAMS = {*_LOGINS, *_MYSQL, "curl", "sshpass", "redis-cli", "valkey-cli", "mongosh", "aws", "npm"}
# What stands before a password, each with a word without which the search is skipped.
_BEFORE = [
    (hint, re.compile(pattern))
    for hint, pattern in (
        ("curl", r"""[ \t](?:-[a-zA-Z]{0,5}u[ ]*|--(?:proxy-)?user[ =])(?P<quote>["'])?[\w.@+-]*+:"""),
        ("mysql", rf"\bmysql\w{{0,9}} {_OPTIONS}-p"),
        ("mariadb", rf"\bmariadb[\w-]{{0,9}} {_OPTIONS}-p"),
        (" login ", rf"\b(?:{'|'.join(_LOGINS)}|registry) +login {_OPTIONS}-p[ =]*+"),
        ("sshpass", r"\bsshpass +(?:-v +)?-p *+"),
        ("-cli ", rf"\b(?:redis|valkey)-cli {_OPTIONS}(?:-a|--pass) ++"),
        ("mongo", rf"\bmongo(?:sh|dump|restore|export|import) {_OPTIONS}-p ++"),
        (" set ", rf"\bconfig(?:ure)? +set {_OPTIONS}\S{{0,60}}(?:secret_access_key|_token|_authToken) ++"),
        ("password", r"(?i)\b(?:create|alter)\s+(?:user|role)\s[^;]{0,200}?\bpassword\s++(?=')"),
        ("password", r"\bPASSWORD\s++(?=')"),
        (
            "identified",
            r"""(?i)\b(?:create|alter|grant)\s[^;]{0,200}?\bidentified\s+(?:with \w+ )?by\s++(?=["'])""",
        ),
        ("identified", r"""\bIDENTIFIED\s+(?:WITH \w+ )?BY\s++(?=["'])"""),
        # A .netrc file.
        ("password", rf"(?m)(?:machine{_GAP}[\w.:-]{{1,100}}+|^[+-]?default){_GAP}{_LOGIN}password[ \t]++"),
        ("machine", rf"{_MACHINE}(?=\S{{1,200}}+{_GAP}login\s)"),
    )
]
_QUOTE = re.compile(r"""\\?["']""")
_VALUE = re.compile(f"(?!-)[,{shapes.CHARACTERS}]+")


def spans(text: str, quotes: Quotes, *, is_output: bool) -> Iterator[Span]:
    lowered = text.lower()
    for hint, before in _BEFORE:
        read_to = text.find(hint) if hint == "curl" else 0
        for found in before.finditer(text) if hint in lowered and read_to >= 0 else ():
            if found.start() < read_to:
                continue
            quote = _QUOTE.match(text, found.end())
            start = quote.end() if quote else found.end()
            opening = found.start("quote") if found.lastgroup else start - 1
            if (quote or found.lastgroup) and (quoted := quotes.value_at(opening)):
                read_to = quoted[1]
                if shapes.is_literal(text[start:read_to]):
                    yield start, read_to
            elif is_output:
                read_to = shapes.end_of_word(text, start)
                if shapes.is_literal(text[start:read_to]) and text[start] != "-":
                    yield start, read_to
            elif password := _VALUE.match(text, start):
                read_to = password.end()
                if shapes.may_be_masked(password[0]):
                    yield password.span()


def unfinished(text: str) -> Iterator[int]:
    """Where a password starts that more text could change."""
    lowered = text.lower()
    for hint, before in _BEFORE:
        for found in before.finditer(text) if hint in lowered else ():
            if found.lastgroup or shapes.is_open(text, found.end()):
                yield found.end()
    # This one is known only by what follows it.
    yield from (found.end() for found in re.finditer(_MACHINE, text))
