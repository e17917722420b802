"""What a credential may look like.

A model writes the text that is searched, so whatever could say what a command does must stay in view.
"""

import re

Span = tuple[int, int]

# No whitespace, quote, bracket, shell operator or sign of a substitution.
CHARACTERS = r"\w!#%*+./:=?@^~-"
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/_-]{16,}={0,2}")
_FOLDER = r"[A-Z]?[a-z]{2,}\d*"
_FOLDERS = re.compile(rf"/{_FOLDER}/|{_FOLDER}/{_FOLDER}(?:/|$)")
_HOST = re.compile(r"(?:[\w*-]++\.)++(?:[^\W\d_]{2,13}|xn--[\w-]+)|(?:\d{1,3}\.){3}\d{1,3}|localhost")
_WINDOWS_VARIABLE = re.compile(r"%[A-Za-z_]\w{2,}+%")
# What could start a command or give it an argument. `&` and brackets can only if a word follows.
_SHELL = re.compile(r"""[;|<>`"'\\{}[]|\$(?:\(|[A-Z_]{2})|^\$|&&|[&()][A-Za-z_.-]{4,}+\d*+(?![^&()])""")
_SUBSTITUTION = re.compile(r"`|\$[({]|[<>]\(|\$IFS")
# A variable, a template's field or a manual's <placeholder>.
_REFERENCE = re.compile(
    r"\$(?:[A-Z_]++\d*+)++|\$[a-z_]+|\$\d|\$\(.*|\$?\{.*\}|%\w+%|%s|%\(\w+\)s|<[A-Za-z_ -]+>"
)
# An escaped line break ends a word too, and so does the end of a tag or of a string in JSON.
_OUTPUT_WORD = re.compile(r"""(?:(?!\\[nrt]|</|["'][,:)\]}]|,["'])\S)*+""")
_OPEN_VALUE = re.compile(r"""\\?["']|\S*+\Z""")
_JSON_WEB_TOKEN = re.compile(r"(?:eyJ[\w-]{9,}+\.){2}[\w-]+")


def is_base64(text: str) -> bool:
    """Its alphabet has a slash, so a path could pass for it."""
    return bool(_BASE64.fullmatch(text)) and not _FOLDERS.match(text)


def names_host(text: str) -> bool:
    """Also true of a file's name, which looks the same."""
    parts = re.split("[@:=,#?]", text)
    return any(_HOST.fullmatch(part.rstrip(".")) for part in parts) and not _JSON_WEB_TOKEN.fullmatch(text)


def may_be_masked(text: str) -> bool:
    may_be_path = text.startswith(("~", ".")) or ("/" in text and not is_base64(text))
    return any(map(str.isalnum, text)) and not (
        may_be_path or names_host(text) or _WINDOWS_VARIABLE.search(text)
    )


def is_inert(text: str) -> bool:
    """Whether a value with signs such as `$` and `&`, as generated passwords have, may be masked whole."""
    return text.isprintable() and not (text.startswith(("~", ".", "/")) or _SHELL.search(text))


def has_substitution(text: str) -> bool:
    return bool(_SUBSTITUTION.search(text))


def is_literal(text: str) -> bool:
    """Whether it could be a secret itself, and not only stand for one."""
    return any(map(str.isalnum, text)) and not _REFERENCE.fullmatch(text)


def is_path(text: str) -> bool:
    return text.startswith(("~/", "./", "../")) or (text.startswith("/") and bool(_FOLDERS.match(text)))


def end_of_word(text: str, start: int) -> int:
    """Without the punctuation after it."""
    word = _OUTPUT_WORD.match(text, start)
    closers = ".,:;)]\"'\\" + "}" * (not text.startswith(("{", "${"), start))
    return start + len(word[0].rstrip(closers)) if word else start


def is_open(text: str, start: int) -> bool:
    """Whether the value that starts here may go on. Any later quote can change how earlier ones pair."""
    return bool(_OPEN_VALUE.match(text, start))


def is_in_path_or_host(text: str, start: int, end: int) -> bool:
    """The path of a URL does not count, as services do take their tokens there."""
    before, after = text[max(start - 200, 0) : start], text[end : end + 2]
    if before.endswith("://"):
        return not after.startswith(("@", ":"))
    if before.endswith("/"):
        return not re.search(r"https?://[^\s;&|]*$", before)
    return before.endswith(("@", "\\")) or after.startswith("/") or bool(re.fullmatch(r"\.\w", after))
