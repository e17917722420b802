"""The rules that `hitl-client hook rules` prints."""

from pathlib import Path


def text() -> str:
    return Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
