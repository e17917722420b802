"""Starting each system's real processes, and driving them over HTTP."""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psycopg
from django.conf import settings

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
from benchmarks.systems import marks
from hitl_console.cli import processes, redis_server
from hitl_console.core.models import Request, Run, RunStatus
from tests.support import databases
from tests.support.cast import Cast
from tests.support.servers import Postgres
from tests.support.stack import ROOT, Stack
from tests.support.waiting import wait_until
from tests.web.visiting import session_cookie, visitor

CLIENTS = 16
# How long runs wait before they are decided, where a benchmark stands for people.
WAIT_SECONDS = 60


def cpu_seconds_of(process: subprocess.Popen[bytes]) -> float:
    stat = Path(f"/proc/{process.pid}/stat").read_text()
    return sum(map(int, stat.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def footprint(process: subprocess.Popen[bytes]) -> tuple[int, float]:
    """Its threads, and its resident memory in MiB."""
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
    return int(status["Threads"]), int(status["VmRSS"]) / 1024


class System(ABC):
    name: str

    def __init__(self, port: int, marks: marks.Marks) -> None:
        self.marks = marks
        self._port = port
        self._connections = threading.local()

    @abstractmethod
    def start(self, steps: int) -> str:
        """Start a run that takes this many steps before it asks."""

    @abstractmethod
    def until_waiting(self, runs: list[str]) -> None: ...

    @abstractmethod
    def approve(self, run: str) -> None: ...

    @abstractmethod
    def processes(self) -> list[subprocess.Popen[bytes]]: ...

    def until_finished(self, runs: list[str]) -> None:
        """Until the end of each run is committed."""
        for run in runs:
            self.marks.time_of("answered", run)

    def start_crowd(self, size: int, steps: int = 1) -> list[str]:
        """Runs that have all begun to wait."""
        with ThreadPoolExecutor(CLIENTS) as clients:
            runs = list(clients.map(self.start, [steps] * size))
        self.until_waiting(runs)
        return runs

    def cpu_seconds(self) -> float:
        """Of the system's Python processes; PostgreSQL and Redis are not counted."""
        return sum(map(cpu_seconds_of, self.processes()))

    def _post(self, path: str, body: dict[str, Any], token: str = "") -> Any:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        return self._send(path, json.dumps(body), headers)

    def _send(self, path: str, body: str, headers: dict[str, str]) -> Any:
        # http.client on a kept connection: the client shares the CPU with what it measures.
        if not hasattr(self._connections, "kept"):
            self._connections.kept = HTTPConnection("127.0.0.1", self._port, timeout=300)
        self._connections.kept.request("POST", path, body.encode(), headers)
        reply = self._connections.kept.getresponse()
        content = reply.read()
        assert reply.status < 300, f"{self.name} answered {reply.status}: {content!r}"
        return json.loads(content)


class Console(System):
    name = "HITL Console"

    def __init__(self, stack: Stack, marks: marks.Marks) -> None:
        super().__init__(stack.port, marks)
        self.stack, self.cast = stack, Cast()
        self._requester, self._operator = self.cast.token("rita"), self.cast.token("olive")
        self._requests: dict[str, str] = {}
        self._holding = False
        stack.start_web()

    def start_worker(self, *, holding: bool = True) -> None:
        """In place of the last, with default settings. One that does not hold parks every run at once."""
        if self.stack.worker:
            self.stack.kill(self.stack.worker)
        self._holding = holding
        self.stack.start_worker(**{} if holding else {"HITL_HOLD_SECONDS": "0"})

    def start(self, steps: int, conversation_id: str | None = None, **workload: int) -> str:
        context = {"steps": steps, **workload}
        body = {
            "agent": "refunds",
            "input": "Refund my order.",
            "context": context,
            "conversation_id": conversation_id,
        }
        return self._post("/api/v1/runs", body, self._requester)["id"]

    def until_waiting(self, runs: list[str]) -> None:
        waiting = Run.objects.filter(status=RunStatus.WAITING, lease_expires_at__isnull=not self._holding)
        wait_until(lambda: waiting.filter(pk__in=runs).count() == len(runs), timeout=600)
        asked = Request.objects.filter(run__in=runs).values_list("run", "pk")
        self._requests.update({str(run): str(request) for run, request in asked})

    def approve(self, run: str) -> None:
        self.approve_request(self._requests[run])

    def approve_request(self, request_id: str) -> None:
        body = {"action": "approve", "version": 1}
        self._post(f"/api/v1/requests/{request_id}/decision", body, self._operator)

    def until_finished(self, runs: list[str]) -> None:
        super().until_finished(runs)
        wait_until(lambda: Run.objects.filter(pk__in=runs, status=RunStatus.SUCCEEDED).count() == len(runs))

    def processes(self) -> list[subprocess.Popen[bytes]]:
        return [self.stack.web, self.stack.worker]


class ConsolePage(Console):
    """The same console, decided as its page does it: a form, with a session and a CSRF token."""

    name = "By its page"

    def __init__(self, console: Console) -> None:
        self._console = console
        cookie, secret = session_cookie(visitor(console.cast, "olive")), "x" * 32
        self._headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Cookie": f"{cookie['name']}={cookie['value']}; {settings.CSRF_COOKIE_NAME}={secret}",
            "Origin": console.stack.url,
            "X-CSRFToken": secret,
            "X-Requested-With": "fetch",
        }

    def __getattr__(self, name: str) -> Any:
        return getattr(self._console, name)

    def approve_request(self, request_id: str) -> None:
        self._send(f"/requests/{request_id}/decide/", "action=approve&version=1", self._headers)


class Peer(System):
    """One uvicorn process, which also runs the work. It checks no token and keeps no audit trail."""

    def __init__(self, database_url: str, marks: marks.Marks, cleanup: ExitStack) -> None:
        super().__init__(redis_server.free_port(), marks)
        self.database_url = database_url
        app = f"benchmarks.systems.{self.name.lower()}_app:app"
        options = [f"--port={self._port}", "--log-level=warning", "--timeout-keep-alive=3600"]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", app, *options], env={**os.environ, "DATABASE_URL": database_url}
        )
        cleanup.callback(self._process.wait)
        cleanup.callback(self._process.kill)
        wait_until(lambda: self._process.poll() is not None or processes.is_listening(self._port))
        if self._process.poll() is not None:
            sys.exit(f"{self.name} did not start. Is it installed? Use `uv run --group peers`.")

    def start(self, steps: int) -> str:
        return self._post("/runs", {"steps": steps})["id"]

    def until_waiting(self, runs: list[str]) -> None:
        for run in runs:
            self.marks.time_of("waiting", run)

    def approve(self, run: str) -> None:
        self._post(f"/runs/{run}/decision", {"action": "approve"})

    def processes(self) -> list[subprocess.Popen[bytes]]:
        return [self._process]


class Dbos(Peer):
    name = "DBOS"

    def until_finished(self, runs: list[str]) -> None:
        super().until_finished(runs)
        query = "SELECT 1 FROM dbos.workflow_status WHERE workflow_uuid = ANY(%s) AND status = 'SUCCESS'"
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            wait_until(lambda: connection.execute(query, [runs]).rowcount == len(runs))


class LangGraph(Peer):
    """Its POST returns when the run has ended."""

    name = "LangGraph"


@contextmanager
def running(*peers: type[Peer], commit_milliseconds: int = 0) -> Iterator[tuple[Console, list[Peer]]]:
    """The console, as yet without a worker, and these peers, on one PostgreSQL that waits for its disk."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        heard = marks.Marks(folder)
        os.environ.update({marks.VARIABLE: str(heard.path), "PYTHONPATH": str(ROOT)})
        postgres = cleanup.enter_context(Postgres(durable=True, commit_milliseconds=commit_milliseconds))
        url = postgres.create_database("console")
        cleanup.enter_context(databases.migrated(url))
        stack = Stack(url, folder).__enter__()
        cleanup.push(lambda *error: _stop(stack, show_logs=bool(error[0])))
        stack.env["HITL_AGENTS"] = "benchmarks.systems.hitl_agent"
        stack.env["HITL_CREATES_PER_MINUTE"] = "1000000"
        yield (
            Console(stack, heard),
            [peer(postgres.create_database(peer.name.lower()), heard, cleanup) for peer in peers],
        )


def _stop(stack: Stack, *, show_logs: bool) -> None:
    with redirect_stdout(sys.stderr if show_logs else io.StringIO()):
        stack.__exit__()
