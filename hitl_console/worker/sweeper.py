"""Makes up for lost hints and lost workers. It runs in every worker, safely at the same time."""

from collections.abc import Callable, Collection

from hitl_console import hints
from hitl_console.audit import sealing
from hitl_console.base import sql
from hitl_console.core import overdue, runs
from hitl_console.core.models import Run
from hitl_console.core.outside import pickup
from hitl_console.core.requests import changes
from hitl_console.core.rules import budgets, sessions


def sweep(may_reclaim: Callable[[Run], bool] = lambda _: True) -> None:
    runs.reclaim_lapsed(may_reclaim)
    overdue.settle_all()
    pickup.announce_left_waiting()
    changes.void_stale()
    sealing.seal_soon()


def tidy() -> None:
    """Removes what already counts for nothing, so it need not be prompt."""
    budgets.drop_lapsed()
    sessions.drop_lapsed()


def wake_for_queued(agents: Collection[str], worker: runs.Claimant | None, free_slots: int) -> None:
    """Send a wake-up for each run that a free slot could take. Its first may have been lost."""
    if agents and free_slots > 0:
        [waiting] = sql.read(runs.claimable(agents, worker, only="id agent", limit=free_slots))
        for run in waiting:
            hints.run_queued(run.pk, run.agent)
