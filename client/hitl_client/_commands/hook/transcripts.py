"""What Codex writes in its transcript and leaves out of its events: terminals, exit codes and refusals.

The format is Codex's own. Whatever is not recognised counts as not known.
"""

# Importing pathlib would take time from every call.
# ruff: noqa: PTH113, PTH123, PTH202

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from .events import Event
from .hosts import Json
from .state import OpenCall

# The model's call is among the last lines when the hook starts.
_TAIL_BYTES = 2 << 20
_TAKES_INPUT = r"(^|[\s/;&|(])((ba|da|z|k|fi)?sh|pwsh|i?python[\d.]*|node|irb)( +-[il]+)* *($|[;&|)])|\bssh "


def size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def opens_terminal(event: Event) -> bool:
    """Only a command with a terminal takes `write_stdin`, for which Codex calls no hook."""
    if event.tool != "Bash" or not isinstance(event.input, dict):
        return False
    for entry in _entries(event.transcript, size_of(event.transcript) - _TAIL_BYTES, event.call_id):
        if entry.get("type") == "function_call":
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                return bool(json.loads(entry["arguments"]).get("tty"))
    return bool(re.search(_TAKES_INPUT, str(event.input.get("command"))))


def report_on(call: OpenCall) -> Json | None:
    """The body of a report, with `arguments` if it says what ran. None while it says nothing."""
    item: Json = {}
    told = None
    for entry in _entries(call.transcript, call.offset, call.call_id):
        if entry.get("type") == "item_completed":
            item = entry["item"]
        elif isinstance(entry.get("output"), str):
            told = entry["output"]
    return _of_item(item, told or "") or (None if told is None else _of_output(told))


def _of_item(item: Json, told: str) -> Json | None:
    kind, status = item.get("type"), item.get("status")
    if kind == "CommandExecution" and item.get("process_id") and isinstance(item.get("exit_code"), int):
        report = _of_exit(item["exit_code"], str(item.get("aggregated_output", "")))
        match item.get("command"):
            case [_, "-lc" | "-c", str(command)]:
                report["arguments"] = {"command": command}
        return report
    never_began = status == "failed" and not item.get("process_id") and "CreateProcess" in told
    if status == "declined" or (kind == "CommandExecution" and never_began):
        return _refused(told)
    if kind == "FileChange" and status in ("completed", "failed"):
        output = f"{item.get('stdout', '')}{item.get('stderr', '')}"
        return {"status": "succeeded" if status == "completed" else "failed", "result": output}
    return None


def _of_output(told: str) -> Json:
    # Only Codex's own heading counts, as a command can print anything.
    heading, _, output = told.partition("\nOutput:\n")
    if re.match(r"[\w ]+ blocked by PreToolUse hook|patch rejected", heading):
        return _refused(told)
    if heading.startswith("apply_patch verification failed"):
        return {"status": "failed", "result": told}
    if heading.startswith("Chunk ID"):
        if code := re.search(r"(?m)^Process exited with code (-?\d+)$", heading):
            return _of_exit(int(code[1]), output)
        if "\nProcess running" in heading:
            return {"status": "unknown", "result": "It was still running when Codex went on."}
    return {"status": "unknown", "result": f"Codex sent no result. It told the model: {told}"}


def _of_exit(code: int, output: str) -> Json:
    ending = "It was stopped before it ended." if code == -1 else f"Exit code {code}"
    return (
        {"status": "failed", "result": f"{ending}\n{output}"}
        if code
        else {"status": "succeeded", "result": output}
    )


def _refused(told: str) -> Json:
    return {"status": "skipped", "result": f"Codex did not run it. {told}"}


def _entries(path: str, offset: int, call_id: str) -> Iterator[Json]:
    if not os.path.isfile(path):
        return
    mention = json.dumps(call_id, ensure_ascii=False).encode(errors="replace")
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(offset, 0))
        for line in file:
            # The first and the last may be cut.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                entry = json.loads(line)["payload"] if mention in line else {}
                if call_id in (entry.get("call_id"), entry.get("item", {}).get("id")):
                    yield entry
