"""What is masked in a run. Its worker keeps this on the run's row, so that other processes mask the same."""

from typing import Any

from hitl_console.base import sql
from hitl_console.base.db import transaction
from hitl_console.base.secrecy import Secrets, variables
from hitl_console.core import masking
from hitl_console.core.locks import Lease, lock_leased_run
from hitl_console.core.models import Run

# A shorter one is more likely an ordinary word in another text.
_SHORTEST_ECHO = 6
_MOST_ECHOES = 1000


def of(run: Run) -> Secrets:
    return Secrets(
        frozenset(run.secrets), frozenset(run.secret_marks or ()), frozenset(run.credentials or ())
    )


def echoes_in(content: Any, *, is_output: bool = False) -> set[str]:
    found = masking.credentials_in(content, is_output=is_output)
    return {each for each in found if len(each) >= _SHORTEST_ECHO}


def echoes_in_result(content: Any) -> set[str]:
    # A plain word is more likely an example, as in a manual that a tool has read.
    return {each for each in echoes_in(content, is_output=True) if not each.isalpha()}


def begin(run: Run, earlier: list[Run]) -> None:
    """A new run masks all that the earlier turns of its conversation do."""
    run.secrets = sorted({secret for turn in earlier for secret in turn.secrets})
    # Turns that overlap may each have learnt something.
    latest = [turn for turn in earlier if turn.has_overlap or turn is earlier[-1]]
    run.secret_marks = sorted({mark for turn in latest for mark in turn.secret_marks or ()}) or None
    credentials = dict.fromkeys(each for turn in latest for each in turn.credentials or ())
    run.credentials = list(credentials)[-_MOST_ECHOES:] or None


def learn(lease: Lease, credentials: set[str]) -> None:
    with transaction():
        run = lock_leased_run(lease, even_if_cancelled=True)
        if not run.erased_at:
            add(run, credentials)


def note(run: Run, text: str | None = None) -> Secrets:
    """Add this worker's secret variables to a locked run, and the credentials in a text that it will show."""
    if not variables.own_marks().issubset(run.secret_marks or ()):
        run.secret_marks = sorted(variables.own_marks().union(run.secret_marks or ()))
        sql.update(run, "secret_marks")
    add(run, echoes_in_result(text))
    return of(run)


def add(run: Run, credentials: set[str]) -> None:
    if new := credentials.difference(run.credentials or ()):
        run.credentials = [*(run.credentials or ()), *sorted(new)][-_MOST_ECHOES:]
        sql.update(run, "credentials")
