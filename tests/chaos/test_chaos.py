import pytest

from tests.chaos.faults import ROUND
from tests.chaos.run import RUNS_PER_FAULT, run_chaos
from tests.support import needs
from tests.support.servers import Postgres


@pytest.mark.databases("postgres")
@pytest.mark.timeout(600)
def test_every_promise_holds_through_a_round_of_every_fault(tmp_path):
    needs.require(Postgres.programs(), "PostgreSQL's initdb")

    report = run_chaos(seed=1, runs=len(ROUND) * RUNS_PER_FAULT, folder=tmp_path)

    assert {promise: breaches for promise, breaches in report.broken.items() if breaches} == {}
    # Otherwise the faults and races missed, and the run has shown nothing.
    for sign in (
        "actions",
        "approved within a budget",
        "held by a budget",
        "later stages opened",
        "votes that lost a race",
        "runs held at once, inside a tool",
        "runs taken from a worker",
        "stalls that began at their message",
    ):
        assert report.happened[sign] > 0, report.happened
