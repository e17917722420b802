"""Griptape prompt drivers for Claude and Gemini. Each loads on first use, and needs only its own SDK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hitl_console.drivers.claude import ClaudeDriver
    from hitl_console.drivers.gemini import GeminiDriver

__all__ = ["ClaudeDriver", "GeminiDriver"]

# Each driver's module, which its extra is named after, and its SDK.
_DRIVERS = {"ClaudeDriver": ("claude", "anthropic"), "GeminiDriver": ("gemini", "google.genai")}


def __getattr__(name: str) -> Any:
    if name not in _DRIVERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extra, sdk = _DRIVERS[name]
    try:
        import_module(sdk)
    except ModuleNotFoundError as error:
        raise ImportError(f"{name} needs the extra `{extra}`: install hitl-console[{extra}].") from error
    return getattr(import_module(f"{__name__}.{extra}"), name)
