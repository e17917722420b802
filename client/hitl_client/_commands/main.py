import sys
from importlib import import_module

_COMMANDS = {
    "mcp": "Run a stdio MCP server behind the console.",
    "hook": "Answer a coding agent's hook, or set it up.",
}


def main() -> int:
    """Each command is loaded only when it is used, and reads its own arguments."""
    name, *arguments = sys.argv[1:] or [""]
    if name in _COMMANDS:
        return import_module(f".{name}", __package__).main(arguments)
    asked = name in ("-h", "--help")
    listed = "".join(f"  {command:<6}{purpose}\n" for command, purpose in _COMMANDS.items())
    (sys.stdout if asked else sys.stderr).write(f"usage: hitl-client COMMAND [--help]\n\n{listed}")
    return 0 if asked else 2
