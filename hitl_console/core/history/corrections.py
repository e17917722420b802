"""How many of the calls that people decided were denied or edited."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitl_console.core.history.day_summaries import OUTCOMES
from hitl_console.core.models import RequestStatus

# A percentage of fewer decisions than this would mislead.
FEW = 10


class Corrections(NamedTuple):
    corrected: int
    decided: int

    @property
    def is_few(self) -> bool:
        return self.decided < FEW

    @property
    def percent(self) -> int:
        """0 means none at all, and 100 every one."""
        exact = 100 * self.corrected / self.decided
        return int(exact) if exact in (0, 100) else min(99, max(1, round(exact)))


def by_day(rows: NDArray[np.void], ends: NDArray[np.integer]) -> list[Corrections]:
    """`rows` are those of `day_summaries`, and `ends` has the moment at which each day ends."""
    denied = rows["outcome"] == OUTCOMES.index(RequestStatus.DENIED)
    approved = rows["outcome"] == OUTCOMES.index(RequestStatus.APPROVED)
    day = np.searchsorted(ends, rows["date"], side="right")
    corrected, decided = (
        np.bincount(day[kept], minlength=len(ends)).tolist()
        for kept in (denied | (approved & (rows["edited"] == 1)), denied | approved)
    )
    return list(map(Corrections, corrected, decided))


def total(parts: Iterable[Corrections]) -> Corrections:
    return Corrections(*map(sum, zip((0, 0), *parts, strict=True)))
