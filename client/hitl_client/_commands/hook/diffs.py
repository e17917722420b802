"""A file edit as a diff against what is on disk."""

import json
import re
from pathlib import Path

from .events import storable
from .hosts import Json
from .matching import LineMatcher

# One file's evidence: an item for each changed part, so that the rest of the file stays on this machine.
Diff = list[Json]
_FILE_BYTES = 1 << 20
_PREVIEW_CHARACTERS = 90_000
_UNREADABLE = "its present content cannot be shown"
_PATCH_HEADER = r"(?m)^\*\*\* (Add|Update|Delete) File: (.+)\n"


class _NoPlace(Exception):
    """An edit does not fit exactly one place in its file."""


def of_write(path: str, content: str | None, cwd: str) -> Diff:
    """With no content, the file is deleted."""
    try:
        before, remark = _read(path, cwd), ""
    except FileNotFoundError:
        before, remark = "", "new file"
    except (OSError, ValueError):
        before, remark = "", _UNREADABLE
    if content is None:
        return [_item(f"{_name(path)} (deleted)", before, "")]
    return [_item(f"{_name(path)} ({remark})", "", content)] if remark else _in_place(path, before, content)


def of_replacements(path: str, edits: list[Json], cwd: str) -> Diff:
    try:
        before = _read(path, cwd)
        return _in_place(path, before, _replaced(before, edits))
    except _NoPlace as error:
        remark = str(error)
    except FileNotFoundError:
        remark = "there is no such file"
    except (OSError, ValueError):
        remark = _UNREADABLE
    # Where the texts stand in the file is not known, so they are shown alone.
    title = f"{_name(path)} ({remark})"
    return [_item(title, f"{edit['old_string']}\n", f"{edit['new_string']}\n") for edit in edits]


def of_patch(patch: str, cwd: str) -> list[Diff]:
    """One diff for each file of an apply_patch text. None at all unless every line is understood."""
    body = re.fullmatch(r"(?s)\*\*\* Begin Patch\n(.*\n)\*\*\* End Patch", patch.strip())
    lead, *parts = re.split(_PATCH_HEADER, body[1] if body else "")
    sections = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    files = [_patched(action, path, lines, cwd) for action, path, lines in sections]
    return list(filter(None, files)) if all(files) and not lead else []


def headline_of_patch(patch: str) -> str:
    """Such as "Delete old.txt; update 3 files". What is deleted comes first."""
    found, parts = re.findall(_PATCH_HEADER, patch), []
    for action in ("Delete", "Add", "Update"):
        names = [_name(path.strip()) for verb, path in found if verb == action]
        # A summary is a template, in which braces would stand for an argument.
        if len(names) == 1 and "{" not in names[0]:
            parts.append(f"{action.lower()} {names[0]}")
        elif names:
            parts.append(f"{action.lower()} {len(names)} file{'s' * (len(names) > 1)}")
    headline = "; ".join(parts)
    return headline[0].upper() + headline[1:]


def as_preview(evidence: list[Json]) -> str:
    """The items as one text that is cut to fit, for when they are over the console's limits."""
    lines = ["--- before\n+++ after\n"]
    for item in evidence:
        old, new = _lines(item["before"]), _lines(item["after"])
        lines.append(f"@@ {item['title']} @@\n")
        for change, old_start, old_end, new_start, new_end in LineMatcher(old, new).get_opcodes():
            lines += [f"{' ' if change == 'equal' else '-'}{line}" for line in old[old_start:old_end]]
            lines += [f"+{line}" for line in new[new_start:new_end] if change != "equal"]
    text = "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)
    if (excess := len(text) - _PREVIEW_CHARACTERS) > 0:
        return f"{text[:_PREVIEW_CHARACTERS]}\n[{excess:,} more characters of this diff are not shown]"
    return text


def _patched(action: str, path: str, body: str, cwd: str) -> Diff | None:
    path, lines = path.strip(), _lines(body)
    if action == "Delete":
        return None if lines else of_write(path, None, cwd)
    if action == "Add":
        is_understood = all(line.startswith("+") for line in lines)
        return of_write(path, "".join(line[1:] for line in lines), cwd) if is_understood else None
    moved = re.match(r"\*\*\* Move to: (.+)\n", body)
    title = f"{_name(path)} (moved to {_name(moved[1].strip())})" if moved else _name(path)
    hunks: list[tuple[str, list[str]]] = []
    for line in lines[bool(moved) :]:
        if line.startswith("@@"):
            near = line[2:].strip()  # a patch has no line numbers
            hunks.append((f"{title}, at {near}" if near else title, []))
        elif line[0] in "+- \n" and not line.lstrip().startswith("*** "):
            hunks = hunks or [(title, [])]
            hunks[-1][1].append(line)
        elif line != "*** End of File\n":
            return None
    return [_item(head, _side(hunk, "+"), _side(hunk, "-")) for head, hunk in hunks or [(title, [])]]


def _replaced(text: str, edits: list[Json]) -> str:
    for edit in edits:
        old, new = edit["old_string"], edit["new_string"]
        if old not in text and "\r\n" in text:
            # Agents send plain line ends whatever the file has.
            old, new = (re.sub(r"\r?\n", "\r\n", side) for side in (old, new))
        if old not in text:
            raise _NoPlace("the text to replace is not in it")
        if text.count(old) > 1 and not (old and edit.get("replace_all")):
            raise _NoPlace("the text to replace is in it more than once")
        text = text.replace(old, new)
    return text


def _read(path: str, cwd: str) -> str:
    file = Path(cwd, path)
    # Reading a pipe or a device could wait for ever.
    if file.stat().st_size > _FILE_BYTES or not file.is_file():
        raise ValueError("This is not a small, ordinary file.")
    return file.read_bytes().decode()


def _side(hunk: list[str], other_sign: str) -> str:
    """The hunk's text before or after the edit. A patch may leave the space off an empty line."""
    return "".join(line[1:] or line for line in hunk if line[0] != other_sign)


def _in_place(path: str, before: str, after: str) -> Diff:
    old, new, items = _lines(before), _lines(after), []
    for group in LineMatcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        title = f"{_name(path)}, from line {old_start + 1}"
        items.append(_item(title, "".join(old[old_start:old_end]), "".join(new[new_start:new_end])))
    return items or [_item(_name(path), "", "")]


def _item(title: str, before: str, after: str) -> Json:
    return {"type": "diff", "title": storable(title), "before": storable(before), "after": storable(after)}


def _lines(text: str) -> list[str]:
    # str.splitlines would also split at form feeds and the like.
    return re.findall(r".*\n|.+", text)


def _name(path: str) -> str:
    # A line break in a name would pass for lines of the diff.
    return path if path.isprintable() else json.dumps(path)
