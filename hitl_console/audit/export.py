"""The log as CSV or JSON Lines, a piece at a time."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from defusedcsv import csv

from hitl_console.audit.models import Event
from hitl_console.base.values import dump_json

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}
_COLUMNS = ("seq", "at", "kind", "actor", "via", "agent", "tool", "outcome", "run_id", "request_id")
_PIECE_CHARACTERS = 256 * 1024
# JSON allows these raw, but many readers of lines split on them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def export(events: Iterable[Event], format: str) -> Iterator[str]:
    piece = io.StringIO()
    table = csv.writer(piece, quoting=csv.QUOTE_ALL)
    if format == "csv":
        # Without the byte order mark, Excel reads UTF-8 as a local code page.
        piece.write("\ufeff")
        table.writerow([*_COLUMNS, "summary", "data", "mac"])
    for event in events:
        row = _columns_of(event)
        if format == "csv":
            cells = [*row.values(), event.gist, event.payload, event.mac]
            # A spreadsheet skips leading blanks before it looks for a formula.
            table.writerow([cell.lstrip() if isinstance(cell, str) else cell for cell in cells])
        else:
            line = dump_json({**row, "data": event.data, "mac": event.mac})
            piece.write(f"{line if line.isascii() else line.translate(_LINE_BREAKS)}\n")
        if piece.tell() >= _PIECE_CHARACTERS:
            yield piece.getvalue()
            piece.seek(0)
            piece.truncate()
    yield piece.getvalue()


def _columns_of(event: Event) -> dict[str, Any]:
    ids = {name: str(value) for name in ("run_id", "request_id") if (value := getattr(event, name))}
    return {**{name: getattr(event, name) for name in _COLUMNS}, **ids, "at": event.at.isoformat()}
