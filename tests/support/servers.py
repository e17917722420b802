"""Real Redis and PostgreSQL servers on loopback, owned by the test that starts them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from hitl_console import hints
from hitl_console.cli import processes, redis_server
from tests.support import needs
from tests.support.ports import free_port
from tests.support.waiting import wait_until


class Redis:
    def __init__(self, folder):
        self._folder = folder
        self.url = f"redis://:test@127.0.0.1:{free_port()}"
        self.process = None

    def start(self):
        """Always empty: it keeps no files."""
        command = redis_server.command_for(self.url, self._folder)
        self.process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        wait_until(lambda: not redis_server.fault_of(self.url))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def flush(self):
        with hints.connect(self.url) as client:
            client.flushall()


class Postgres:
    """With `durable`, commits wait for the disk as they do in production.

    With `copy_of`, it is a replica of that server which has stopped following it.
    """

    def __init__(self, durable=False, port=None, commit_milliseconds=0, copy_of=None):
        self._copy_of = copy_of
        self.port = port or free_port()
        self._durable, self._commit_delay = durable, commit_milliseconds * 1000

    @staticmethod
    def programs():
        debian = sorted(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
        )
        initdb = debian[-1] if debian else shutil.which("initdb")
        return initdb and Path(initdb).resolve().parent

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="hitl-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        if self._copy_of:
            source = f"--dbname={self._copy_of.url('postgres')}"
            self._run("pg_basebackup", source, "--checkpoint=fast", "--no-sync")
            (self._folder / "data/standby.signal").touch()
        else:
            self._run(
                "initdb",
                "--username=hitl",
                "--auth=trust",
                "--encoding=UTF8",
                "--locale=C.UTF-8",
                "--no-sync",
            )
        with (self._folder / "data/postgresql.conf").open("a") as config:
            config.write(
                f"port={self.port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n"
                f"max_connections=300\nfsync={'on' if self._durable else 'off'}\n"
                f"commit_delay={self._commit_delay}\ncommit_siblings=0\n"
            )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log")

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def url(self, name):
        return f"postgresql://hitl@127.0.0.1:{self.port}/{name}"

    def create_database(self, name, template="template1"):
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self.programs() / program, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def pgbouncer(database_url):
    """The same database's URL through PgBouncer, which gives each transaction another of its sessions."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    needs.require(program, "PgBouncer")
    target, port = urlsplit(database_url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        config = Path(folder, "pgbouncer.ini")
        config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={target.port} user=hitl\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            # Whatever a transaction leaves in its session is then gone, as if the next had another session.
            "server_reset_query = DISCARD ALL\nserver_reset_query_always = 1\n"
        )
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "--quiet", config], user=user) as process:
            try:
                wait_until(lambda: processes.is_listening(port))
                yield f"postgresql://hitl@127.0.0.1:{port}{target.path}"
            finally:
                process.kill()
