"""How a call reads in the inbox, and what people may edit.

A summary is a template, so the agent's text reaches it only through placeholders.
"""

from ..headlines import headline
from .hosts import Json

_TEXT = {"type": "string"}
_COMMAND = {"type": "string", "minLength": 1}
_REPLACEMENT = {"old_string": _TEXT, "new_string": _TEXT}
_REPLACEMENTS = {
    "type": "array",
    "items": {"type": "object", "properties": _REPLACEMENT, "required": [*_REPLACEMENT]},
}
TERMINAL = {
    "summary": "Interactive, with later input unseen: $ {command}",
    "preview": "This command gets a terminal. The agent can then type into it, and the hook cannot see "
    "that input. If it is a shell, approving it lets the agent run anything there without asking.",
}


def fields_for(tool: str, arguments: Json, cwd: str) -> Json:
    """The request's summary, evidence, schema and editable names, or none for an unknown tool."""

    def text_in(*names: str) -> str | None:
        # Hosts differ in what they call an argument.
        return next((name for name in names if isinstance(arguments.get(name), str)), None)

    if tool in ("Bash", "Shell", "PowerShell", "Monitor") and text_in("command"):
        return _fields("$ {command}", {"command": _COMMAND})
    # Most calls are commands, which need not wait for this to load.
    from . import diffs

    path = text_in("file_path", "path", "notebook_path")
    match tool:
        case "apply_patch" | "ApplyPatch" if patch := text_in("command", "patch", "input"):
            files = diffs.of_patch(arguments[patch], cwd)
            summary = diffs.headline_of_patch(arguments[patch]) if files else "Apply a patch"
            return _fields(summary, {patch: _COMMAND}, *files)
        case "Write" if path and (content := text_in("content", "contents")):
            diff = diffs.of_write(arguments[path], arguments[content], cwd)
            return _fields(f"Write {{{path}}}", {content: _TEXT}, diff)
        case "Edit" | "StrReplace" | "Write" if path and _is_replacement(arguments):
            diff = diffs.of_replacements(arguments[path], [arguments], cwd)
            return _fields(f"Edit {{{path}}}", _REPLACEMENT, diff)
        case "MultiEdit" if path and _are_replacements(arguments.get("edits")):
            diff = diffs.of_replacements(arguments[path], arguments["edits"], cwd)
            return _fields(f"Edit {{{path}}}", {"edits": _REPLACEMENTS}, diff)
        case "Delete" if path:
            return _fields(f"Delete {{{path}}}", {}, diffs.of_write(arguments[path], None, cwd))
        case "NotebookEdit" if path:
            return {"summary": f"Edit {{{path}}}"}
        case "Read" | "view_image" if path:
            return {"summary": f"Read {{{path}}}"}
        case "Grep" | "Glob" if text_in("pattern"):
            return {"summary": "Search for {pattern}"}
        case "WebFetch" if text_in("url"):
            return {"summary": "Fetch {url}"}
        case _ if tool.startswith(("mcp__", "MCP:")):
            name = tool.removeprefix("mcp__").removeprefix("MCP:").replace("__", ".", 1)
            return {"summary": headline(name, arguments)}
    return {}


def _fields(summary: str, editable: Json, *files: list[Json]) -> Json:
    return {
        "summary": summary,
        "evidence": [item for file in files for item in file],
        "editable": [*editable] or False,
        "schema": {"type": "object", "properties": editable, "required": [*editable]},
    }


def _is_replacement(edit: object) -> bool:
    return isinstance(edit, dict) and all(isinstance(edit.get(name), str) for name in _REPLACEMENT)


def _are_replacements(edits: object) -> bool:
    return isinstance(edits, list) and all(map(_is_replacement, edits))
