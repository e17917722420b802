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
    edit = approval.arguments
    for name in {**asked, **edit}:
        if _differ(asked, edit, name) and _differ(edit, checked, name):
            return refusal(f"it would change {name}, and only what was approved may run.")
    return ""


def _differ(one: Json, other: Json, name: str) -> bool:
    return (name in one) != (name in other) or (name in one and not same(one[name], other[name]))
