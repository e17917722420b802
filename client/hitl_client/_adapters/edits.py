"""Putting an edit to the application's own checks, which saw only the model's call."""

from typing import Any

from ..api import same
from ..connection import Json
from ..shapes import Approval


class Passed(BaseException):
    """Unwinds a chain of middleware that has let the edit through.

    So the chain runs no tool and sees no result. It is no `Exception`, which a middleware might retry.
    """

    def __init__(self, arguments: Any) -> None:
        self.arguments = arguments


def refusal(answer: object) -> str:
    return f"The call was not run, as a check refused its edited arguments: {answer}"


def undoing(asked: Json, approval: Approval, checked: Json) -> str:
    """The refusal of an edit that the checks have rewritten, say to a ceiling. Otherwise ""."""
    edited = differences(asked, approval.arguments)
    undone = (name for name in differences(approval.arguments, checked) if name in edited)
    return next(map(refusal_to_change, undone), "")


def refusal_to_change(name: str) -> str:
    return refusal(f"it would change {name}, and only what was approved may run.")


def differences(one: Json, other: Json) -> list[str]:
    return [name for name in {**one, **other} if _differ(one, other, name)]


def _differ(one: Json, other: Json, name: str) -> bool:
    return (name in one) != (name in other) or (name in one and not same(one[name], other[name]))
