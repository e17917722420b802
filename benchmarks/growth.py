"""How cost grows with the size of one run or conversation."""

from benchmarks.systems.drivers import Console, running
from benchmarks.systems.report import table, verdict
from hitl_console.audit import sealing
from hitl_console.base import db
from hitl_console.core.models import Detail, Run, RunStatus, Step, Usage
from tests.support.waiting import wait_until


def cpu_of_run(console: Console, times: int, **workload: int) -> float:
    """Seconds of CPU for a run whose requests are approved one by one, each after it has come to rest."""
    before = console.cpu_seconds()
    for _ in range(times):
        run = Run.objects.filter(pk=console.start(0, **workload))
        at_rest = run.exclude(status__in=[RunStatus.QUEUED, RunStatus.RUNNING])
        while (found := wait_until(at_rest.first)).is_active:
            console.approve_request(str(found.requests.filter(status="pending").earliest("created_at").pk))
        assert found.status == RunStatus.SUCCEEDED, found.error
    return (console.cpu_seconds() - before) / times


def cpu_pair(console: Console, name: str, small: int) -> tuple[float, float]:
    """The small run is repeated, so that both figures rest on as many approvals."""
    return cpu_of_run(console, 10, **{name: small}), cpu_of_run(console, 1, **{name: 10 * small})


def bytes_of_conversation(console: Console, turns: int) -> int:
    """All values in its runs, journals, prompts and events, as stored text before any compression."""
    conversation = None
    for _ in range(turns):
        run = Run.objects.filter(pk=console.start(1, conversation, approvals=0), status=RunStatus.SUCCEEDED)
        conversation = str(wait_until(run.first).conversation_id)
    runs = Run.objects.filter(conversation_id=conversation)
    journals = (model.objects.filter(run__in=runs) for model in (Step, Detail, Usage))
    tables = (runs, *journals, sealing.events().filter(run_id__in=runs))
    with db.connection().cursor() as cursor:
        # Through a cursor, as the ORM would decrypt them.
        stored = (cursor.execute(*rows.query.get_compiler(db.alias()).as_sql()).fetchall() for rows in tables)
        return sum(len(str(row).encode()) for rows in stored for row in rows)


def main() -> None:
    with running() as (console, _):
        console.start_worker()
        cpu_of_run(console, 2, approvals=5)
        measures = [
            ("CPU s, 5 and 50 parallel calls", cpu_pair(console, "parallel", 5), 15),
            ("CPU s, 20 and 200 approvals in turn", cpu_pair(console, "approvals", 20), 12),
            (
                "kB, 10 and 100 turns",
                [bytes_of_conversation(console, turns) / 1000 for turns in (10, 100)],
                11,
            ),
        ]
    table(
        ("Measure", "Small", "Large", "Ratio", "Target", ""),
        *(
            (
                name,
                f"{small:.2f}",
                f"{large:.2f}",
                f"{large / small:.1f}",
                f"at most {most}",
                verdict(large / small <= most),
            )
            for name, (small, large), most in measures
        ),
    )


if __name__ == "__main__":
    main()
