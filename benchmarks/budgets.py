"""How long a call takes to pass a limit that is empty, and one that counts 1,000,000 calls."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import statistics

import httpx

from benchmarks._common import consoles, report
from hitl_console.accounts.actors import SHELL
from hitl_console.base import db
from hitl_console.core import rules
from hitl_console.core.models import Budget

COUNTED = 1_000_000
CALLS = 100
LIMIT = {"sum": "args.amount", "per": "args.customer", "max": 10 * COUNTED, "window": 86400}


def fill() -> None:
    """Copies a real spend."""
    connection = db.connection()
    padded = "printf('%032x', n)" if connection.vendor == "sqlite" else "lpad(to_hex(n), 32, '0')::uuid"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH RECURSIVE numbers (n) AS (
                SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {COUNTED}
            )
            INSERT INTO core_spend (budget_key, request_id, amount, counts_until)
            SELECT budget_key, {padded}, amount, counts_until
            FROM (SELECT * FROM core_spend LIMIT 1) AS original CROSS JOIN numbers"""
        )
        cursor.execute("ANALYZE core_spend")
    Budget.objects.update(used=str(COUNTED))


def timed_call(client: httpx.Client, tool: str, customer: str) -> float:
    reply = client.post("/requests", json={"tool": tool, "arguments": {"amount": 1, "customer": customer}})
    assert reply.raise_for_status().json()["status"] == "approved"
    return reply.elapsed.total_seconds()


def main() -> None:
    for stack, cast in consoles():
        rules.create_rule(actor=SHELL, spec=rules.RuleSpec("Free", "allow", tool="free"))
        rules.create_rule(
            actor=SHELL, spec=rules.RuleSpec("Limited", "allow", tool="limited", limits=[LIMIT])
        )
        headers = {"Authorization": f"Bearer {cast.token('rita')}"}
        with httpx.Client(base_url=f"{stack.url}/api/v1", headers=headers, trust_env=False) as client:
            timed_call(client, "limited", "busy")
            for size in ("that is all but empty", f"of {COUNTED:,} calls"):
                turns = [
                    [timed_call(client, tool, "busy") for tool in ("free", "limited")] for _ in range(CALLS)
                ]
                free, limited = (statistics.median(each) * 1000 for each in zip(*turns, strict=True))
                report(f"With no limit, and with a budget {size}, p50", f"{free:.1f} ms, {limited:.1f} ms")
                if "empty" in size:
                    fill()


if __name__ == "__main__":
    main()
