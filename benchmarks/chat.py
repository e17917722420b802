"""How soon a customer sees the model's first token, with 200 chats open on one web process."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import asyncio
import socket
import statistics
import time
from pathlib import Path

from benchmarks._common import consoles, report, spread
from benchmarks.systems.drivers import cpu_seconds_of, footprint
from benchmarks.systems.report import verdict
from hitl_console.base import db
from hitl_console.core import runs
from hitl_console.core.models import Run, RunStatus
from tests.streams.chat import Chat
from tests.support.cast import Cast
from tests.support.stack import Stack
from tests.support.waiting import wait_until

CHATS = 200
TARGET_SECONDS = 0.1
IDLE_SECONDS = 4
# After a signal, the models begin one after another. By the last, all are writing.
FIRST_SECONDS, SECONDS_APART = 1.5, 0.02


class Listener:
    """On a bare socket, as an HTTP library would take more of the machine than the console does."""

    def __init__(self, stack: Stack, token: str, run: Run) -> None:
        self._socket = socket.create_connection(("127.0.0.1", stack.port))
        head = (
            f"GET /api/v1/runs/{run.pk}/events HTTP/1.0\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}"
        )
        self._socket.sendall(f"{head}\r\n\r\n".encode())
        assert b" 200 " in self._socket.recv(100, socket.MSG_PEEK)

    async def listen(self) -> tuple[float, list[str]]:
        """The first token's delay, and the messages."""
        reader, writer = await asyncio.open_connection(sock=self._socket)
        received, first_at = b"", 0.0
        while data := await reader.read(2**16):
            received += data
            if not first_at and b"TEXT_MESSAGE_CONTENT" in received:
                first_at = time.time()
        writer.close()
        texts = Chat().read(received.decode()).texts
        return first_at - float(texts[0].split()[0]), texts


async def listen_to_all(listeners: list[Listener]) -> list[tuple[float, list[str]]]:
    return await asyncio.gather(*(each.listen() for each in listeners))


def connections_of(stack: Stack) -> int:
    """The web process's sockets to PostgreSQL."""
    port, process = int(db.connection().settings_dict["PORT"]), Path(f"/proc/{stack.web.pid}")
    own = {str(each.readlink()) for each in (process / "fd").iterdir() if each.exists()}
    rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()[1:]]
    return sum(row[2].endswith(f":{port:04X}") and f"socket:[{row[9]}]" in own for row in rows)


def run_chats(stack: Stack, cast: Cast) -> None:
    stack.start_worker(CHATS, HITL_AGENTS=str(Path(__file__).parent / "systems/chat_agent.py"))
    actor, token, signal = cast.actor("rita"), cast.token("rita"), stack.folder / "begin"
    contexts = ({"signal": str(signal), "delay": FIRST_SECONDS + n * SECONDS_APART} for n in range(CHATS))
    started = [runs.start_run(actor=actor, agent="chat", context=context) for context in contexts]
    threads_before = footprint(stack.web)[0]
    listeners = [Listener(stack, token, run) for run in started]
    wait_until(lambda: Run.objects.filter(status=RunStatus.RUNNING).count() == CHATS)
    time.sleep(IDLE_SECONDS / 2)
    before = cpu_seconds_of(stack.web)
    time.sleep(IDLE_SECONDS)
    cpu = (cpu_seconds_of(stack.web) - before) / IDLE_SECONDS
    report(
        f"Threads of the web process with no stream, then {CHATS}",
        f"{threads_before}, {footprint(stack.web)[0]}",
    )
    report("Its pooled connections, and its CPU while all are silent", f"{connections_of(stack)}, {cpu:.1%}")
    spent = {process: cpu_seconds_of(process) for process in (stack.worker, stack.web)}
    signal.touch()
    delays, texts = zip(*asyncio.run(listen_to_all(listeners)), strict=True)
    each_chat = [f"{(cpu_seconds_of(each) - spent[each]) * 1000 / CHATS:.0f} ms" for each in spent]
    report("CPU for each reply in the worker, and in the web process", ", ".join(each_chat))
    assert list(texts) == [[Run.objects.get(pk=run.pk).output] for run in started]
    is_met = statistics.quantiles(delays, n=20, method="inclusive")[-1] <= TARGET_SECONDS
    report(
        "The first token, after the model's (p95 at most 100 ms)",
        f"{spread(list(delays))}: {verdict(is_met)}",
    )


if __name__ == "__main__":
    for console in consoles(on_sqlite=False):
        run_chats(*console)
