"""A file's YAML as a tree of texts, each with its line. What a text means depends on its field."""

import re
from typing import Any

import yaml
from yaml.reader import ReaderError

CURLY_QUOTES = ("“", "‘", "„")
_QUOTE = "Put the whole value in single quotes."
# YAML takes this for a comment, though `name: Rule #2` seldom means one.
_CUT_SHORT = re.compile(r"[ \t]+#\w")

# What stops YAML, though it is hard to see or seems harmless.
_ADVICE = {
    "\t": "Use spaces in place of tabs.",
    "\xa0": "It has a no-break space. Type a plain one.",
    "```": "Remove the lines of backticks.",
    "": "Check the indentation. Put a value in single quotes if it has a colon or starts with a sign.",
}


class Mistake(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


class _Composer(yaml.BaseLoader):
    """Guesses no types. A node's `tag` is the one that was written, and is empty for none."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        node: Any = super().compose_node(parent, index)
        if not isinstance(event, yaml.AliasEvent):
            node.tag = event.tag or ""
        return node


def root_of(data: bytes) -> yaml.Node | None:
    try:
        documents = [each for each in yaml.compose_all(data, _Composer) if not is_blank(each)]
    except yaml.MarkedYAMLError as error:
        raise _explained(error) from None
    except ReaderError as error:
        if error.encoding == "unicode":
            line = data.decode(errors="replace").count("\n", 0, error.position) + 1
            raise Mistake(line, f"U+{error.character:04X} is not a text character. Remove it.") from None
        line = data.count(b"\n", 0, error.position) + 1
        raise Mistake(line, "This is not UTF-8 text. Save the file as UTF-8.") from None
    except (RecursionError, ValueError, OverflowError):
        raise Mistake(1, "The YAML is nested too deeply, or has an escape that is no character.") from None
    if len(documents) > 1:
        raise Mistake(
            line_of(documents[1]), "A second document starts here. List every rule under one rules."
        )
    return documents[0] if documents else None


def line_of(node: yaml.Node) -> int:
    return node.start_mark.line + 1


def is_blank(node: yaml.Node) -> bool:
    return _bare(node) == ""


def is_null(node: yaml.Node) -> bool:
    return _bare(node) in ("null", "Null", "NULL", "~")


def text_of(node: yaml.Node, *, could_have_hash: bool) -> str:
    """Raises ValueError wherever YAML would give other text than the one that seems to be written."""
    if node.tag not in ("", "tag:yaml.org,2002:str"):
        raise ValueError(f"YAML takes a ! at the start for a tag. {_QUOTE}")
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError("This takes one value, and no list or mapping. If the brackets are text, quote it.")
    end: Any = node.end_mark
    if could_have_hash and _bare(node) is not None and _CUT_SHORT.match(end.buffer, end.pointer):
        raise ValueError(f"YAML would end this at the #. {_QUOTE} For a comment, put a space after the #.")
    if is_blank(node):
        raise ValueError("The value is missing. Give one, or remove the line.")
    if (_bare(node) or "").startswith(CURLY_QUOTES):
        raise ValueError("YAML keeps curly quotes as part of the value. Put straight ones around it.")
    return str(node.value)


def _bare(node: yaml.Node) -> str | None:
    """Its text, if it has no quotes and no tag."""
    return node.value if isinstance(node, yaml.ScalarNode) and not (node.style or node.tag) else None


def _explained(error: yaml.MarkedYAMLError) -> Mistake:
    mark: Any = error.problem_mark
    start: Any = error.context_mark or mark
    # An unclosed quote or a key with no colon is noticed only further down.
    is_earlier = (error.context or "").startswith("while scanning") or "flow" in (error.context or "")
    number = (start if is_earlier else mark).line + 1
    lines = ["", *mark.buffer.rstrip("\0").splitlines(), "", ""]
    # So is a no-break space after the first key of an item.
    if ":\xa0" in lines[number - 1]:
        number -= 1
    line = lines[number]
    advice = next(advice for sign, advice in _ADVICE.items() if sign in line)
    cause = ", ".join(filter(None, (error.context, error.problem)))
    return Mistake(number, f"{line.strip()[:80]}: This is not valid YAML ({cause}). {advice}".lstrip(": "))
