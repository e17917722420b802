"""What the puppet's tools and model really did, kept in a file outside the console."""

import json
import os
from pathlib import Path

VARIABLE = "HITL_TEST_LEDGER"


def read(what=None):
    """Entries such as {"what": "refund", "run": ..., "amount": ...}; the model's are "model"."""
    path = Path(os.environ[VARIABLE])
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if what in (None, entry["what"])]


def told():
    """The tool results that the model had been given by its latest turn."""
    return read("model")[-1]["results"]


def release(name):
    """Let go of a tool that was called with `block=name`."""
    Path(f"{os.environ[VARIABLE]}.{name}").touch()
