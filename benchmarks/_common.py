"""What the benchmarks of pages share: a console on each database, a quick way to fill it, and the report."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from hitl_console.base import db
from hitl_console.core.models import Request, Stage
from tests.support import databases
from tests.support.cast import Cast
from tests.support.servers import Postgres
from tests.support.stack import Stack
from tests.web.visiting import session_cookie, visitor


def consoles(*, on_sqlite: bool = True) -> Iterator[tuple[Stack, Cast]]:
    """An empty console with a web process, on SQLite if asked, and then on PostgreSQL."""
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        urls = {"SQLite": f"sqlite:///{folder}/db.sqlite3", "PostgreSQL": postgres.create_database("pages")}
        for name, url in urls.items() if on_sqlite else [urls.popitem()]:
            print(name, flush=True)
            with databases.migrated(url), Stack(url, Path(folder)) as stack:
                stack.start_web()
                yield stack, Cast()


def copy_request(request: Request, count: int, **columns: str) -> None:
    """Copy a real request, with SQL expressions for some columns. In those, `n` counts from 1."""
    connection = db.connection()
    padded = "printf('%032x', n)" if connection.vendor == "sqlite" else "lpad(to_hex(n), 32, '0')::uuid"
    values = {field.column: f'"{field.column}"' for field in Request._meta.concrete_fields}
    values |= {"id": padded, **columns}
    names = ", ".join(f'"{name}"' for name in values)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH RECURSIVE numbers (n) AS (
                SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}
            )
            INSERT INTO core_request ({names}) SELECT {", ".join(values.values())}
            FROM (SELECT * FROM core_request WHERE id = '{request.pk.hex}' LIMIT 1) AS original
            CROSS JOIN numbers"""
        )
        # Otherwise each check of a foreign key keeps its plan for a small table, and reads all of it.
        cursor.execute("ANALYZE core_request")
        stage = ", ".join(each.column for each in Stage._meta.concrete_fields[2:])
        cursor.execute(
            f"""INSERT INTO core_stage (request_id, {stage}) SELECT copied.id, original.*
            FROM (SELECT {stage} FROM core_stage WHERE request_id = '{request.pk.hex}') AS original
            CROSS JOIN (SELECT id FROM core_request WHERE id <> '{request.pk.hex}') AS copied"""
        )
        cursor.execute(
            """INSERT INTO core_action (request_id, status, void_because, claim)
            SELECT id, 'succeeded', '', '' FROM core_request WHERE status = 'approved'"""
        )
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # As autovacuum would have by now.


def earlier(seconds: str) -> str:
    """An expression for `copy_request`: this long before the original was asked."""
    if db.connection().vendor == "sqlite":
        return f"strftime('%Y-%m-%d %H:%M:%f', created_at, -({seconds}) || ' seconds') || '001'"
    return f"created_at - ({seconds}) * interval '1 second'"


@contextmanager
def signed_in(stack: Stack, cast: Cast, name: str) -> Iterator[httpx.Client]:
    cookie = session_cookie(visitor(cast, name))
    cookies = {cookie["name"]: cookie["value"]}
    with httpx.Client(base_url=stack.url, cookies=cookies, trust_env=False, timeout=120) as client:
        yield client


def time_loads(client: httpx.Client, path: str, count: int) -> list[float]:
    return [client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(count)]


def spread(seconds: list[float]) -> str:
    p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    return f"p50 {statistics.median(seconds) * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms"


def report(measure: str, figures: str) -> None:
    print(f"  {measure:<62}{figures}", flush=True)
