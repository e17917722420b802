"""How soon a customer sees the model's first token, with 200 chats open on one web process."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import asyncio
import statistics
import time
from pathlib import Path

import httpx

from benchmarks._common import consoles, report, spread
from benchmarks.systems.drivers import cpu_seconds_of, footprint
from benchmarks.systems.report import verdict
from hitl_console.base import db
from hitl_console.core import runs
from hitl_console.core.models import Run
from tests.streams.chat import Chat, parse
from tests.support.cast import Cast
from tests.support.stack import Stack

CHATS = 200
TARGET_SECONDS = 0.1
# All runs start and all streams open within this time. The models then begin one after another.
SETTING_UP_SECONDS = 20
IDLE_SECONDS = 4
SECONDS_APART = 0.02


async def listen(client: httpx.AsyncClient, run: Run) -> tuple[float, list[str]]:
    """The first token's delay, and the messages."""
    lines, first_at = [], 0.0
    async with client.stream("GET", f"/api/v1/runs/{run.pk}/events") as response:
        async for line in response.raise_for_status().aiter_lines():
            lines.append(line)
            if not first_at and "TEXT_MESSAGE_CONTENT" in line:
                first_at = time.time()
    chat = Chat()
    for event in parse(lines):
        chat.apply(event)
    return first_at - float(chat.texts[0].split()[0]), chat.texts


def connections_of(stack: Stack) -> int:
    """The web process's sockets to PostgreSQL."""
    port, process = int(db.connection().settings_dict["PORT"]), Path(f"/proc/{stack.web.pid}")
    own = {str(each.readlink()) for each in (process / "fd").iterdir() if each.exists()}
    rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()[1:]]
    return sum(row[2].endswith(f":{port:04X}") and f"socket:[{row[9]}]" in own for row in rows)


async def measure(
    stack: Stack, token: str, started: list[Run], first_at: float
) -> list[tuple[float, list[str]]]:
    limits, headers = httpx.Limits(max_connections=None), {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(
        base_url=stack.url, headers=headers, limits=limits, timeout=60, trust_env=False
    ) as client:
        chats = asyncio.gather(*(listen(client, run) for run in started))
        await asyncio.sleep(first_at - IDLE_SECONDS - time.time())
        before = cpu_seconds_of(stack.web)
        await asyncio.sleep(IDLE_SECONDS)
        cpu = (cpu_seconds_of(stack.web) - before) / IDLE_SECONDS
        report(
            f"The web process with {CHATS} silent streams",
            f"{footprint(stack.web)[0]} threads, {connections_of(stack)} connections, {cpu:.1%} of a core",
        )
        return await chats


def run_chats(stack: Stack, cast: Cast) -> None:
    stack.start_worker(CHATS, HITL_AGENTS=str(Path(__file__).parent / "systems/chat_agent.py"))
    actor, first_at = cast.actor("rita"), time.time() + SETTING_UP_SECONDS
    started = [
        runs.start_run(actor=actor, agent="chat", context={"speak_at": first_at + number * SECONDS_APART})
        for number in range(CHATS)
    ]
    delays, texts = zip(*asyncio.run(measure(stack, cast.token("rita"), started, first_at)), strict=True)
    assert list(texts) == [[Run.objects.get(pk=run.pk).output] for run in started]
    is_met = statistics.quantiles(delays, n=20, method="inclusive")[-1] <= TARGET_SECONDS
    report(
        "The first token, after the model's (p95 at most 100 ms)",
        f"{spread(list(delays))}: {verdict(is_met)}",
    )


if __name__ == "__main__":
    for console in consoles(on_sqlite=False):
        run_chats(*console)
