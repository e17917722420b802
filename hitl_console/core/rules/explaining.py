"""`because(text)` in conditions: false, with a reason for the person who is then asked."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cel_expr_python import cel

# CEL's values have no room for it.
last_reason: ContextVar[str] = ContextVar("last_reason", default="")


@dataclass(frozen=True)
class FalseBecause:
    reason: str

    def __bool__(self) -> bool:
        return False


def because(reason: str) -> bool:
    last_reason.set(reason)
    return False


def extension() -> Any:
    overload = cel.Overload("because", cel.Type.BOOL, [cel.Type.STRING], False, because)
    return cel.CelExtension("explaining", [cel.FunctionDecl("because", [overload])])
