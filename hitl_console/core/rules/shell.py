"""`commands` and `only_reads` in conditions: the words of a shell line, if they tell all that it does.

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

from hitl_console._shared import reading
from hitl_console._shared.programs import Held, Wildcard, quoted
from hitl_console.core.rules.explaining import because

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
    | "(?P<double>(?: [^"\\$`!] | \\. | \$(?=["|)]) | !(?=[ =]) )*+)"
    | \\(?P<escaped>[^\n])
    | (?P<bare>
        [\w@%+:,./-] | [^\x00-\x7f]
        | (?<=[^'"])= | ^=\Z | ^!\Z  # zsh turns =ls into a path
        | (?<=[\w^])~ | (?<=HEAD)\^+  # as in HEAD~2
        | ^\{\}\Z | (?<=@)\{\w+\}  # as in stash@{0}
    )
    | (?P<wild> [*?] | \[\w[\w-]*\] | \{[\w.*/-]+(?:,[\w.*/-]+)+\} )""",
    re.VERBOSE | re.DOTALL,
)
_HARMLESS_REDIRECTION = re.compile(r"[12]?>&[12]|[12&]?>>? ?/dev/null")
_INPUT = re.compile(r"< ?(?![-&>(])(\S+)")
_TO_A_FILE = "a redirection to or from a file"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


class Unreadable(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The command has {what}, so its words do not tell all that it does.")
        self.what = what


def extension() -> Any:
    text, words = cel.Type.STRING, cel.Type.List(cel.Type.List(cel.Type.STRING))
    overloads = {
        "commands": cel.Overload("commands", words, [text], False, commands),
        "only_reads": cel.Overload("only_reads", cel.Type.BOOL, [text, cel.Type.DYN], False, only_reads),
    }
    return cel.CelExtension("shell", [cel.FunctionDecl(name, [each]) for name, each in overloads.items()])


def commands(text: str) -> list[list[str]]:
    found = parse(text)
    for command in found:
        if set(command.inputs) - {"/dev/null"}:
            raise Unreadable(_TO_A_FILE)
        for word in command.words:
            if isinstance(word, Wildcard):
                raise Unreadable("braces" if "{" in word else "a wildcard")
    return [command.words for command in found]


def only_reads(text: str, context: dict[str, Any]) -> bool:
    """A line that cannot be read is no error here: it is just not known to only read."""
    facts = _HookFacts(context)
    try:
        line = parse(text)
        for program in (command.words[0] for command in line):
            if facts.kind(program) == "program":
                raise Held(f"{quoted(program)} is one of the project's own programs")
        reading.require_only_reads(line, facts)
    except Unreadable as error:
        return because(f"the command has {error.what}")
    except Held as held:
        return because(str(held))
    return True


class _HookFacts:
    def __init__(self, context: dict[str, Any]) -> None:
        self._paths, self._checks = context.get("paths", {}), context.get("checks", [])

    def kind(self, path: str) -> str:
        return str(self._paths.get(path, {}).get("kind", ""))

    def holds(self, check: str, folder: str, *words: str) -> bool:
        return [check, folder, *words] in self._checks


def parse(text: str) -> list[reading.Command]:
    if _CONTROL.search(text):
        raise Unreadable("a control character")
    source = text.encode()
    root = Parser(_BASH).parse(source).root_node
    if root.has_error:
        raise Unreadable("syntax that could not be read")
    found: list[reading.Command] = []
    # The shell's view, which the parser's must agree with.
    end, is_in_command, needs_command, joint = 0, False, False, ";"
    for node in _tokens(root):
        gap, token = _gap(source[end : node.start_byte]), source[node.start_byte : node.end_byte].decode()
        is_joined, is_in_command = is_in_command and not gap, is_in_command and "\n" not in gap
        end = node.end_byte
        if node.type in _OPERATORS:
            _require(is_in_command and token == node.type)
            is_in_command, needs_command, joint = False, token != ";", token
        elif node.type == "comment":
            _require(not is_joined and "\n" not in token and source[end : end + 1] in (b"", b"\n"))
        elif node.type == "file_redirect":
            source_file = _INPUT.fullmatch(token)
            if not (source_file or _HARMLESS_REDIRECTION.fullmatch(token)):
                is_harmless = _HARMLESS_REDIRECTION.fullmatch(token.split()[0])
                raise Unreadable("words after a redirection" if is_harmless else _TO_A_FILE)
            _require(is_in_command and not is_joined)
            if source_file:
                found[-1].inputs.append(_word(source_file[1]))
        elif node.type == "command_name":
            found.append(reading.Command(joint, [name := _word(token)], []))
            _require(not (is_in_command or _KEYWORD.fullmatch(name) or "=" in token))
            is_in_command, needs_command, joint = True, False, ";"
        else:
            _require(is_in_command and not is_joined)
            found[-1].words.append(_word(token))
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
    pieces, place, wild, fixed = [], 0, False, ""
    while place < len(token):
        if not (piece := _PIECE.match(token, place)):
            is_expanded = token[place] == '"' and re.search("[$`]", token[place:])
            raise Unreadable(_SIGNS.get("$" if is_expanded else token[place], _UNCLEAR))
        text = piece[piece.lastgroup or 0]
        pieces.append(re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text) if piece.lastgroup == "double" else text)
        place = piece.end()
        wild, fixed = (True, fixed) if piece.lastgroup == "wild" else (wild, fixed + text)
    # The hook would not know which of its signs are quoted.
    _require(not (wild and set(fixed) & set("*?[]{}\\~^")))
    return Wildcard("".join(pieces)) if wild else "".join(pieces)


def _require(is_clear: bool) -> None:
    if not is_clear:
        raise Unreadable(_UNCLEAR)
