"""An edit can make a call one for which its options demand more than the approval that it got."""

from collections.abc import Callable

from .._shared.options import stages_in
from ..api import remark_on
from ..connection import Json
from ..errors import Withdrawn

# Takes edited arguments, and says what their approval lacks, or "".
Judge = Callable[[Json], str]
_RISKS = ("low", "medium", "high")
_REASON = "It needs a new approval, as with its edit it needs"


class NeedsMore(Withdrawn):
    """`arguments` are the edited ones, and `remark` tells a model of the edit."""

    arguments: Json
    remark: str
    reason: str


def check_edit(request: Json, edited: Callable[[], Json], judge: Judge) -> None:
    """Raise if this approval's edit needs more than it got."""
    execution = request["execution"]
    # A caller who rejoins under a key must come to the same end as the one that withdrew it.
    is_unused = execution["status"] == "not_started" or (
        execution["status"] == "skipped" and _REASON in execution["result"]
    )
    if request["status"] != "approved" or request["original_arguments"] is None or not is_unused:
        return
    arguments = edited()
    if lacks := judge(arguments):
        reason, remark = f"{_REASON} {lacks}.", remark_on(request)
        message = f"The call was not run. {reason}\n{remark}\nTo ask for that approval, make the edited call."
        error = NeedsMore(message, "approval_void", request["id"])
        error.arguments, error.remark, error.reason = arguments, remark, reason
        raise error


def lacking(asked: Json, edited: Json) -> str:
    """What the options of the edited call demand beyond those of the call that was asked."""
    if edited.get("when") is False:
        return ""
    # Each stage that is wanted takes the next one that was passed and is as strict.
    passed = iter(stages_in(asked))
    for team, people in stages_in(edited):
        if not any(team in ("", its_team) and people <= its_people for its_team, its_people in passed):
            return _in_words(team, people)
    if _rank(edited) > _rank(asked):
        return f"a decision at {edited.get('risk') or 'medium'} risk"
    if edited.get("on_behalf_of") != asked.get("on_behalf_of"):
        return "to be made in another person's name"
    return ""


def _in_words(team: str, people: int) -> str:
    if people == 1:
        return f"the team {team}" if team else "one more person"
    return f"{people} people in {team}" if team else f"{people} people"


def _rank(options: Json) -> int:
    risk = options.get("risk") or "medium"
    return _RISKS.index(risk) if risk in _RISKS else len(_RISKS)
