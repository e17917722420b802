"""Gate Griptape tools behind a person's approval.

The public surface is what this module exports, `hitl_console.drivers` and `hitl_console.testing`.
Every other module is private. Names load on first use, so that the web process never imports Griptape.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hitl_console.griptape.public import (
        AskUserTool,
        Decision,
        RequestExpired,
        ask,
        confirm,
        current_call,
        current_run,
        gate,
        publish_and_wait,
        register,
        requires_hitl,
        step,
    )

__all__ = [
    "AskUserTool",
    "Decision",
    "RequestExpired",
    "ask",
    "confirm",
    "current_call",
    "current_run",
    "gate",
    "publish_and_wait",
    "register",
    "requires_hitl",
    "step",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("hitl_console.griptape.public"), name)
