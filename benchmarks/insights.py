"""How long Insights and an operator's History take over a million requests. The target is 1 s."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import sys
import time

from benchmarks._common import consoles, copy_request, earlier, report, signed_in, spread, time_loads
from hitl_console.base import clock, db
from hitl_console.core import runs
from hitl_console.core.models import Agent, Request, Run
from hitl_console.core.models.requests import audience_of
from tests.support.cast import Cast
from tests.web.visiting import ask

REQUESTS = 1_000_000
LOADS = 7
PAGES = {
    "90 days": "/insights/?days=90",
    "90 days of one tool": "/insights/?days=90&agent=agent-1&tool=Tool1.refund",
    "30 days": "/insights/",
}
TEAM_PAGES = {
    "Insights": "/insights/?days=90",
    "History": "/history/",
    "History of denials": "/history/?status=denied",
    "Agents": "/agents/",
}


def fill(cast: Cast, count: int) -> None:
    """88 days of 50 tools. One request in 101 still waits, and the others took up to an hour.

    Finance has a fifth of them, and legal one in a thousand. One in 23 is for two of 200 other teams.
    """
    pair = audience_of(["team-' || (n % 200) || '", "team-0"])
    age = f"({count} - n) * {88 * 86_400 / count}"
    copy_request(
        ask(cast),
        count - 1,
        agent="'agent-' || (n % 5)",
        tool="'Tool' || (n % 50)",
        audience="CASE WHEN n % 1000 = 1 THEN 'legal' WHEN n % 5 = 0 THEN 'finance'"
        f" WHEN n % 23 = 0 THEN '{pair}' ELSE 'team-' || (n % 200) END",
        arguments="""'{"amount": ' || CASE WHEN n % 11 = 0 THEN 900 ELSE n % 37 + 1 END || '}'""",
        status="CASE WHEN n % 101 = 0 THEN 'pending' WHEN n % 11 = 0 THEN 'denied'"
        " WHEN n % 37 = 0 THEN 'expired' ELSE 'approved' END",
        automatic="n % 101 > 0 AND n % 37 > 0 AND n % 7 = 0",
        created_at=earlier(f"{age} + n * 7919 % 3600007 / 1000.0"),
        decided_at=f"CASE WHEN n % 101 > 0 THEN {earlier(age)} END",
    )
    add_turns(cast)


def add_turns(cast: Cast) -> None:
    """Give each request a run of its own, with two model turns. It waits if its request does."""
    Agent.objects.create(name="agent-0", published_at=clock.now())
    run = runs.start_run(actor=cast.actor("rita"), agent="agent-0", input="Go.")
    values = {field.column: f'original."{field.column}"' for field in Run._meta.concrete_fields} | {
        **{name: f"asked.{name}" for name in ("id", "agent", "created_at")},
        "conversation_id": "asked.id",
        "status": "CASE WHEN asked.status = 'pending' THEN 'waiting' ELSE 'succeeded' END",
        "finished_at": "asked.decided_at",
    }
    with db.connection().cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO core_run ({", ".join(f'"{name}"' for name in values)})
            SELECT {", ".join(values.values())}
            FROM (SELECT * FROM core_run WHERE id = '{run.pk.hex}') AS original
            CROSS JOIN core_request AS asked"""
        )
        cursor.execute("ANALYZE core_run")
        cursor.execute("UPDATE core_request SET run_id = id")
        cursor.execute(
            """INSERT INTO core_usage (run_id, key, agent, model, at, input_tokens, output_tokens, cost)
            SELECT id, turn.key, agent, 'gpt-4o', created_at, 2000, 100, 0.006
            FROM core_request CROSS JOIN (SELECT 'm0' AS key UNION ALL SELECT 'm1') AS turn
            ORDER BY created_at"""
        )
        cursor.execute("VACUUM ANALYZE" if db.connection().vendor == "postgresql" else "ANALYZE")


def main(count: int = REQUESTS) -> None:
    for stack, cast in consoles():
        started = time.perf_counter()
        fill(cast, count)
        report(f"{Request.objects.count():,} requests written", f"{time.perf_counter() - started:.0f} s")
        with signed_in(stack, cast, "audrey") as client:
            client.cookies["hitl_zone"] = "Asia/Kathmandu"
            first = client.get(PAGES["90 days"]).raise_for_status()
            assert f"<dd>{count:,}</dd>" in first.text
            report(
                "First load, if no worker has summarized any day", f"{first.elapsed.total_seconds():.1f} s"
            )
            for name, path in PAGES.items():
                report(name, spread(time_loads(client, path, LOADS)))
        for operator, team in (("fay", "finance"), ("lee", "legal")):
            with signed_in(stack, cast, operator) as client:
                for name, path in TEAM_PAGES.items():
                    report(f"{name}, for {team}", spread(time_loads(client, path, LOADS)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
