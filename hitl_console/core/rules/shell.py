"""`commands(text)` in conditions: the words of a shell line, if they tell all that it does.

tree-sitter finds the structure. It is made for editors, and forgives what a shell does not: to it, a line
that starts with a backslash goes on with the command before. So each word, and all that lies between words,
must also be of a form that bash and zsh read alike.
"""

import re
from collections.abc import Iterator
from typing import Any

import tree_sitter_bash
from cel_expr_python import cel
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_GROUPS = {"program", "list", "pipeline", "redirected_statement", "command"}
_WORDS = {"command_name", "word", "number", "string", "raw_string", "concatenation"}
_OPERATORS = {"&&", "||", "|", ";"}
_NAMES = {
    kind: name
    for name, kinds in {
        "a substitution": "command_substitution process_substitution arithmetic_expansion",
        "a variable": "simple_expansion expansion",
        "an assignment": "variable_assignment variable_assignments declaration_command unset_command",
        "a here-document": "heredoc_redirect herestring_redirect",
        "a function": "function_definition",
        "a loop": "for_statement c_style_for_statement while_statement",
        "a test": "if_statement case_statement test_command negated_command",
        "a group of commands": "subshell compound_statement",
        "a command in the background": "&",
    }.items()
    for kind in kinds.split()
}
_SIGNS = {
    **dict.fromkeys("*?[]^#", "a wildcard"),
    **dict.fromkeys("{}", "braces"),
    **dict.fromkeys("~=", "a short form of a path"),
    **dict.fromkeys("$`", "a variable or a substitution"),
}
_UNCLEAR = "syntax that shells may read in different ways"
# Those of bash and zsh. The parser takes some for the names of commands.
_KEYWORD = re.compile(
    r"!|case|coproc|do|done|elif|else|end|esac|fi|for|foreach|function|if|in|nocorrect|repeat|select|then|time"
    r"|until|while|[{%].*"
)
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
    | "(?P<double>(?: [^"\\$`!] | \\. | \$(?=") | !(?=[ =]) )*+)"
    | \\(?P<escaped>[^\n])
    | (?P<bare>
        [\w@%+:,./-] | [^\x00-\x7f]
        | (?<=[^'"])= | ^=\Z | ^!\Z  # zsh turns =ls into a path
        | (?<=[\w^])~ | (?<=HEAD)\^+  # as in HEAD~2
        | ^\{\}\Z | (?<=@)\{\w+\}  # as in stash@{0}
    )""",
    re.VERBOSE | re.DOTALL,
)
_HARMLESS_REDIRECTION = re.compile(r"[12]?>&[12]|([12&]?>>?|<) ?/dev/null")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


class Unreadable(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The command has {what}, so its words do not tell all that it does.")


def extension() -> Any:
    result = cel.Type.List(cel.Type.List(cel.Type.STRING))
    overload = cel.Overload("commands", result, [cel.Type.STRING], False, commands)
    return cel.CelExtension("shell", [cel.FunctionDecl("commands", [overload])])


def commands(text: str) -> list[list[str]]:
    if _CONTROL.search(text):
        raise Unreadable("a control character")
    source = text.encode()
    root = Parser(_BASH).parse(source).root_node
    if root.has_error:
        raise Unreadable("syntax that could not be read")
    found: list[list[str]] = []
    # The shell's view, which the parser's must agree with.
    end, is_in_command, needs_command = 0, False, False
    for node in _tokens(root):
        gap, token = _gap(source[end : node.start_byte]), source[node.start_byte : node.end_byte].decode()
        is_joined, is_in_command = is_in_command and not gap, is_in_command and "\n" not in gap
        end = node.end_byte
        if node.type in _OPERATORS:
            _require(is_in_command and token == node.type)
            is_in_command, needs_command = False, token != ";"
        elif node.type == "comment":
            _require(not is_joined and "\n" not in token and source[end : end + 1] in (b"", b"\n"))
        elif node.type == "file_redirect":
            if not _HARMLESS_REDIRECTION.fullmatch(token):
                is_harmless = _HARMLESS_REDIRECTION.fullmatch(token.split()[0])
                raise Unreadable(
                    "words after a redirection" if is_harmless else "a redirection to or from a file"
                )
            _require(is_in_command and not is_joined)
        elif node.type == "command_name":
            found.append([_word(token)])
            _require(not (is_in_command or _KEYWORD.fullmatch(found[-1][0]) or "=" in token))
            is_in_command, needs_command = True, False
        else:
            _require(is_in_command and not is_joined)
            found[-1].append(_word(token))
    _gap(source[end:])
    _require(not needs_command)
    if not found:
        # Otherwise `commands(text).all(...)` would hold.
        raise ValueError("The command is empty.")
    return found


def _tokens(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type in _GROUPS:
            waiting += reversed(node.children)
        elif node.type in _WORDS or node.type in _OPERATORS or node.type in ("comment", "file_redirect"):
            yield node
        else:
            raise Unreadable(_NAMES.get(node.type, _UNCLEAR))


def _gap(between: bytes) -> str:
    """Without its line continuations, which a shell removes before it looks for words."""
    gap = between.decode().replace("\\\n", "")
    _require(not gap.strip(" \t\n") and (bool(gap) or not between))
    return gap


def _word(token: str) -> str:
    pieces, place = [], 0
    while place < len(token):
        if not (piece := _PIECE.match(token, place)):
            is_expanded = token[place] == '"' and re.search("[$`]", token[place:])
            raise Unreadable(_SIGNS.get("$" if is_expanded else token[place], _UNCLEAR))
        text = piece[piece.lastgroup or 0]
        pieces.append(re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text) if piece.lastgroup == "double" else text)
        place = piece.end()
    return "".join(pieces)


def _require(is_clear: bool) -> None:
    if not is_clear:
        raise Unreadable(_UNCLEAR)
