"""Credentials that are known by what stands before them: a name, an option or a header."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from hitl_console.base.secrecy import commands, shapes
from hitl_console.base.secrecy.quoting import Quotes
from hitl_console.base.secrecy.shapes import Span

_HINTS = ("pass", "pwd", "secret", "token", "key", "auth", "credential", "cookie", "sig")
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+")
_PASSWORDS = ("password", "passwd", "passphrase", "apikey", "secretkey", "accesskey", "authtoken")
_SECRET_KEYS = {
    *("api", "access", "secret", "private", "auth", "signing", "encryption", "license", "master"),
    *("account", "app", "subscription"),
}
# A key or a token of these kinds only identifies something.
_IDENTIFIERS = {
    *("idempotency", "public", "publishable", "sort", "partition", "primary", "foreign", "cache", "routing"),
    *("object", "s3", "project", "issue", "page", "next", "continuation", "cursor", "sync", "eos", "pad"),
}
# After one of these, a variable such as TOKEN_FILE is about a secret and does not hold it.
_ABOUT = {
    *("file", "path", "dir", "url", "uri", "endpoint", "host", "id", "name", "arn", "type", "header"),
    *("prefix", "backend", "provider", "method", "mode", "algorithm", "region", "version", "user"),
    *("length", "size", "limit", "count", "days", "seconds", "minutes", "ttl", "expiry", "timeout"),
}
_IN_QUERY = {"key", "sig", "signature", "x-amz-signature", "x-goog-signature"}
PLACEHOLDERS = {
    *("true", "false", "yes", "off", "none", "null", "nil", "undefined", "str", "string", "bytes", "text"),
    *("int", "bool", "any", "required", "optional", "missing", "invalid", "incorrect", "expired", "token"),
    *("password", "postgres", "changeme", "await", "new", "enabled", "disabled", "header", "authentication"),
}
_NAMED = re.compile(
    r"""(?:\\[nrt]|(?<![\w-]))(?P<name>(?P<option>--)?[\w-]++)(?:\\*+["'])?\]?"""
    r"(?P<sign>[ \t]{0,40}+(?::=|=>|=(?!=)|:(?!:))[ \t]{0,40}+|>|(?(option)[ ]|(?!)))"
    r"""(?P<quote>b?\\*+["'])?"""
)
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|negotiate) +", re.IGNORECASE)
_BEARER = re.compile(r"Bearer +([\w.~+/=-]{8,}+)")
_BEFORE_TOKEN = re.compile("Bearer +")
_TO_ITS_END = re.compile(r"""[^\s"'/]{8,200}+(?=["'\r\n]|\Z)""")
_VALUE = re.compile(f"[{shapes.CHARACTERS}]+")
_QUOTED_VALUE = re.compile(f"[,{shapes.CHARACTERS}]+")
_PLAIN = re.compile(r"[^\W\d]+(?:[.-][^\W\d]+)*")
_LINE_START = re.compile(r"(?:^|\n)[ \t+-]*(?:export )?\Z")
_CODE = re.compile(r"[A-Za-z_][\w.]*+[([]")
_NEXT_PARAMETER = re.compile(r"&[\w.-]++=")
_SHORTEST_VALUE = 3
_LONGEST_NAME = 100


class Holds(Enum):
    NOTHING = auto()
    # A bare `token` or `secret` may as well be a currency or the name of an entry in a vault.
    PERHAPS = auto()
    SECRET = auto()


@lru_cache(maxsize=1024)
def holds(name: str) -> Holds:
    """What a value of this name is likely to be. Upper case is taken for an environment variable."""
    words = [word.lower() for word in _WORD.findall(name)]
    # As in API_KEY_2 and SECRET_KEY_BASE.
    while name.isupper() and len(words) > 1 and not any(hint in words[-1] for hint in _HINTS):
        if words.pop() in _ABOUT:
            return Holds.NOTHING
    *_, kind, last = "", "", *words
    last = last.rstrip("0123456789")
    if name.isupper() and last in ("keys", "secrets", "passwords"):
        last = last[:-1]
    if last.endswith(_PASSWORDS) or (kind and last == "pwd"):
        return Holds.SECRET
    if kind in _IDENTIFIERS:
        return Holds.NOTHING
    if last == "key":
        return Holds.SECRET if kind in _SECRET_KEYS or (kind and name.isupper()) else Holds.NOTHING
    if last in ("token", "secret") or (last == "pass" and name.isupper()):
        return Holds.SECRET if kind or name.isupper() else Holds.PERHAPS
    is_vague = last in ("pass", "pwd", "auth", "authorization", "credential", "credentials", "cookie")
    return Holds.PERHAPS if is_vague else Holds.NOTHING


def lead_for(name: str) -> str:
    """What would stand before a value of this name in a text, or "" if that says nothing about the value."""
    name = name[-_LONGEST_NAME:]
    return "" if holds(name) is Holds.NOTHING else re.sub(r"\W", "_", name) + ': "'


def is_password(text: str, lead: str) -> bool:
    """Whether the text is all of a field, or of an option's word in a list, that is named like a password."""
    if lead.endswith(': "'):
        name = lead.removesuffix(': "')
    else:
        name = lead.rstrip().rpartition(" ")[2]
        if not name.startswith("--") or text.startswith("-"):
            return False
    if holds(name) is not Holds.SECRET or text.lower() in PLACEHOLDERS:
        return False
    return _names_password(name) or (shapes.is_literal(text) and _is_whole_secret(name, text))


def spans(text: str, *, is_output: bool = False) -> Iterator[Span]:
    quotes = Quotes(text, is_output=is_output)
    found = _careful_spans(text, quotes)
    yield from _to_ends_of_words(text, found) if is_output else found
    yield from commands.spans(text, quotes, is_output=is_output)
    if is_output and _has_hint(text):
        yield from _named_words(text)


def unfinished(text: str) -> Iterator[int]:
    """Where a value starts, after a secret's name, that more text could change."""
    for found in _NAMED.finditer(text) if _has_hint(text) else ():
        name = found["name"][-_LONGEST_NAME:]
        is_named = name.lower() in _IN_QUERY or holds(name) is not Holds.NOTHING
        scheme = _SCHEME.match(text, found.end())
        if is_named and (found["quote"] or shapes.is_open(text, (scheme or found).end())):
            yield found.end("name")
    yield from (found.end() for found in _BEFORE_TOKEN.finditer(text) if shapes.is_open(text, found.end()))


def _has_hint(text: str) -> bool:
    lowered = text.lower()
    return any(hint in lowered for hint in _HINTS)


def _names_password(name: str) -> bool:
    return name.lower().rstrip("0123456789_").endswith(("password", "passwd", "passphrase", "pass", "pwd"))


def _is_whole_secret(name: str, value: str) -> bool:
    """A key or a token is often given as the path of its file."""
    is_file = shapes.is_path(value) and not _names_password(name)
    return len(value) >= _SHORTEST_VALUE and value.lower() not in PLACEHOLDERS and not is_file


def _careful_spans(text: str, quotes: Quotes) -> Iterator[Span]:
    if _has_hint(text):
        yield from _named_values(text, quotes)
    if "Bearer " in text:
        for found in _BEARER.finditer(text):
            token = found[1].rstrip(".")
            if (len(token) >= 20 or not _PLAIN.fullmatch(token)) and shapes.may_be_masked(token):
                yield found.start(1), found.start(1) + len(token)


def _to_ends_of_words(text: str, found: Iterator[Span]) -> Iterator[Span]:
    read_to = 0
    for start, end in sorted(found):
        is_in_query = "?" in text[max(start - 200, 0) : start].rpartition(" ")[2]
        if end < read_to or (is_in_query and _NEXT_PARAMETER.match(text, end)):
            yield start, end
        else:
            read_to = shapes.end_of_word(text, end)
            yield start, read_to


def _named_words(text: str) -> Iterator[Span]:
    """Values of which a command would show all, such as `$Kx9` and `a;b1`."""
    read_to = 0
    for found in _NAMED.finditer(text):
        name, start = found["name"][-_LONGEST_NAME:], found.end()
        is_in_query = text[found.start() - 1 : found.start()] in ("?", "&")
        if found.start() < read_to or is_in_query or holds(name) is not Holds.SECRET:
            continue
        read_to = shapes.end_of_word(text, start)
        word = text[start:read_to]
        is_variable = found["sign"] == "=" and name.isupper() and not found["quote"]
        is_value = is_variable or (any(map(str.isdigit, word)) and not (word[0] == "-" or _CODE.match(word)))
        if is_value and shapes.is_literal(word) and _is_whole_secret(name, word):
            yield start, read_to


def _named_values(text: str, quotes: Quotes) -> Iterator[Span]:
    read_to = 0
    for found in _NAMED.finditer(text):
        name = found["name"][-_LONGEST_NAME:]
        # No value is read twice, which keeps the search linear.
        if found.start() < read_to:
            continue
        in_query = name.lower() in _IN_QUERY and text[found.start() - 1 : found.start()] in ("?", "&")
        if (kind := Holds.SECRET if in_query else holds(name)) is Holds.NOTHING:
            continue
        scheme = _SCHEME.match(text, found.end())
        start = scheme.end() if scheme else found.end()
        is_whole = kind is Holds.SECRET and not scheme
        if is_whole and found["quote"] and (quoted := quotes.value_at(start - 1)):
            read_to = quoted[1]
            if _is_whole_secret(name, text[start:read_to]):
                yield quoted
        elif is_whole and (whole := _generated_value(found)):
            read_to = whole.end()
            yield whole.span()
        elif run := (_QUOTED_VALUE if found["quote"] else _VALUE).match(text, start):
            value, read_to = run[0] if found["quote"] else run[0].rstrip(".:"), run.end()
            end = start + len(value)
            is_header = bool(scheme) and "authorization" in name.lower()
            # Inside a header, a token with dots is no host.
            is_enclosed = is_header and (
                text.startswith(("'", '"'), end) or found["quote"] or _starts_line(found)
            )
            if not _could_be_secret(value.replace(".", "") if is_enclosed else value):
                continue
            if (is_header or not _PLAIN.fullmatch(value)) if scheme else _is_secret(found, kind, value):
                yield start, end


def _generated_value(named: re.Match[str]) -> re.Match[str] | None:
    """A value with `$`, `&` or brackets that fills its quotes, or its line of a `.env` file."""
    is_variable = named["sign"] == "=" and named["name"].isupper() and _starts_line(named)
    value = _TO_ITS_END.match(named.string, named.end()) if named["quote"] or is_variable else None
    return value if value and set(value[0]) & set("$&()") and shapes.is_inert(value[0]) else None


def _starts_line(named: re.Match[str]) -> bool:
    return bool(_LINE_START.search(named.string[max(named.start() - 40, 0) : named.start()]))


def _could_be_secret(value: str) -> bool:
    return len(value) >= _SHORTEST_VALUE and value.lower() not in PLACEHOLDERS and shapes.may_be_masked(value)


def _is_secret(named: re.Match[str], kind: Holds, value: str) -> bool:
    """Whether the value is a literal, and not prose, code or the next word of a command."""
    text, name, sign = named.string, named["name"], named["sign"]
    end = named.end() + len(value)
    after, is_plain = text[end : end + 2], bool(_PLAIN.fullmatch(value))
    if kind is Holds.PERHAPS and len(value) < (16 if is_plain or "authorization" in name.lower() else 6):
        return False
    if named["quote"]:
        return not (is_plain and after.startswith(" "))
    if sign == ">":
        return after == "</"
    if sign == "=" and (name.isupper() or name.startswith("--")):
        return True
    # In a shell, `TOKEN= reboot` runs reboot.
    if (sign.startswith("=") and sign.endswith((" ", "\t"))) or after.startswith(("(", "[")):
        return False
    if not is_plain:
        return not (sign == " " and value.startswith("-"))
    if sign == "=":
        return not (after.startswith((",", ")")) or "." in value or value.lower() == name.lower())
    is_yaml = sign.startswith(":") and _starts_line(named) and after[:1] in ("", "\n", "\r")
    # A capital is more likely a type's, as in `password: SecretStr`.
    return is_yaml and "." not in value and (value.islower() or "-" in value)
