"""Where a developer's code raised: in a step, or so that the whole run failed."""

import traceback
from types import FrameType, TracebackType

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.core import masking, run_secrets
from hitl_console.core.models import Detail, DetailKind, Run

OF_THE_RUN = ""
_FRAMEWORKS = ("hitl_console", "griptape", "wrapt", "concurrent", "contextlib")
_SHOWN_CHARACTERS = 40_000


def detail_of(key: str, error: BaseException | None) -> list[Detail]:
    """Nothing for an error that was never raised, or that is the console's own message."""
    if error is None or error.__traceback__ is None:
        return []
    # The frames that only lead to the developer's code would be most of it.
    first: TracebackType | None = error.__traceback__
    while first and _package_of(first.tb_frame) in _FRAMEWORKS:
        first = first.tb_next
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    if first is None and _package_of(innermost) == "hitl_console":
        return []
    text = "".join(traceback.format_exception(type(error), error, first or error.__traceback__))
    return [Detail(key=key, kind=DetailKind.TRACEBACK, content=text)]


def read(actor: Actor, run: Run) -> dict[str, str]:
    """The masked tracebacks, by their steps' keys. Only auditors and admins get any."""
    if not actor.has(Role.AUDITOR):
        return {}
    rows = run.details.filter(kind=DetailKind.TRACEBACK).values_list("key", "content")
    return {key: _shortened(masking.scrub_output(text, run_secrets.of(run))) for key, text in rows}


def _package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def _shortened(text: str) -> str:
    if (excess := len(text) - _SHOWN_CHARACTERS) <= 0:
        return text
    half = _SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{excess:,} more characters]\n{text[-half:]}"
