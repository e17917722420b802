"""Rows as CSV or JSON Lines, a piece at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any

from defusedcsv import csv

from hitl_console.base.values import dump_json

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}
_PIECE_CHARACTERS = 256 * 1024
# JSON allows these raw, but many readers of lines split on them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
# Excel's limit, in UTF-16 code units: an emoji counts as two. It spills a longer cell into the next row.
_CELL_UNITS = 32_767
# defusedcsv puts ' before a cell that starts with one of these, and \ before each | in that cell.
_DEFUSED = tuple("@+-=|%")
# East Asian versions of Excel start a formula at these too.
_FULL_WIDTH_SIGNS = tuple("＝＋－＠")
# A spreadsheet that splits on semicolons or tabs ignores our quotes, and starts a cell after each of these.
_BEFORE_INNER_FORMULA = re.compile(r'[;\t\r\n](?:[^\S\t\r\n]|")*+(?=[-=+@＝＋－＠])')


def csv_pieces(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    # `writerow` returns what its file's `write` does, which is here the line itself.
    line = csv.writer(SimpleNamespace(write=str), quoting=csv.QUOTE_ALL).writerow
    lines = (line([_cell(row[name]) for name in columns]) for row in rows)
    # Without the byte order mark, Excel reads UTF-8 as a local code page.
    return _in_pieces(chain(["\ufeff", line(columns)], lines))


def jsonl_pieces(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    lines = map(dump_json, rows)
    return _in_pieces(f"{line if line.isascii() else line.translate(_LINE_BREAKS)}\n" for line in lines)


def _in_pieces(lines: Iterable[str]) -> Iterator[str]:
    piece = ""
    for line in lines:
        piece += line
        if len(piece) >= _PIECE_CHARACTERS:
            yield piece
            piece = ""
    yield piece


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        value = dump_json(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet skips leading blanks before it looks for a formula.
    text = _BEFORE_INNER_FORMULA.sub(r"\g<0>'", value.lstrip())
    if text.startswith(_FULL_WIDTH_SIGNS):
        text = f"'{text}"
    if len(text) < _CELL_UNITS // 2 or _units_written(text) <= _CELL_UNITS:
        return text
    notice = f"… [Cut from {len(value):,} characters. JSON Lines has them all.]"
    text = text[:_CELL_UNITS]
    while (extra := _units_written(text + notice) - _CELL_UNITS) > 0:
        # A character takes one unit or two.
        text = text[: -((extra + 1) // 2)]
    return text + notice


def _units_written(text: str) -> int:
    guards = 1 + text.count("|") if text.startswith(_DEFUSED) else 0
    return len(text.encode("utf-16-le")) // 2 + guards
