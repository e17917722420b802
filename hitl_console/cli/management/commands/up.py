import fcntl
import json
import secrets
from argparse import ArgumentParser
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connections

from hitl_console import redis_checks
from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.accounts.models import Role, User
from hitl_console.audit import keys
from hitl_console.base import clock, environment
from hitl_console.cli import encrypting, processes, redis_server
from hitl_console.cli.base import ConsoleCommand
from hitl_console.cli.reloading.reloader import Reloader
from hitl_console.core import data_keys
from hitl_console.core.runs import catalogue


class Command(ConsoleCommand):
    help = "Migrate, then run Redis, the web server and a worker on this machine."
    preparations = (keys.require,)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        parser.add_argument(
            "--reload", action="store_true", help="load the agents again when you save a file"
        )

    def handle(self, *, port: int, reload: bool, **_: Any) -> None:
        processes.require_free_port("127.0.0.1", port)
        with (settings.HITL_DATA_DIR / "up.lock").open("w") as lock, processes.Processes() as children:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CommandError(
                    f"A console already runs on {settings.HITL_DATA_DIR}. Stop it, or set HITL_DATA_DIR."
                ) from None
            settings.HITL_BASE_URL = environment.text("HITL_BASE_URL", f"http://127.0.0.1:{port}").rstrip("/")
            self._start_redis(children)
            call_command("migrate", verbosity=0)
            self._set_up_data_key()
            self.prepare()
            env = {"HITL_REDIS_URL": settings.HITL_REDIS_URL, "HITL_BASE_URL": settings.HITL_BASE_URL}
            began = clock.now()
            children.start("web server", processes.own_command("web", "--port", str(port)), env)
            if reload:
                reloader = Reloader(children, env, say=self._say)
                children.watch(lambda: reloader.is_serving)
            else:
                children.start("worker", processes.own_command("worker"), env)
            new_workers = catalogue.live_workers
            children.watch(
                lambda: processes.is_listening(port) and new_workers().filter(started_at__gte=began).exists()
            )
            catalogue.forget_unserved_agents()
            lines = [f"HITL Console is running at {settings.HITL_BASE_URL}", "", *self.welcome(children), ""]
            lines += ["Agents reload when you save them."] * reload
            self._say("\n".join(["", *lines, "Press Ctrl-C to stop."]))
            connections.close_all()
            children.watch()

    def prepare(self) -> None:
        if not User.objects.exists():
            users.add_user(actor=SHELL, name="admin", roles=[Role.ADMIN])

    def welcome(self, children: processes.Processes) -> list[str]:
        """How to sign in. The link is printed again until it has been used."""
        admin = User.objects.filter(username="admin", is_active=True, last_login=None).first()
        if admin is None or admin.has_usable_password():
            return ["Forgot a password? `hitl-console user link NAME` prints a link to set a new one."]
        return ["Set a password for the user admin, and sign in:", f"  {users.password_link(admin)}"]

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()

    def _set_up_data_key(self) -> None:
        if not settings.HITL_DATA_KEYS and data_keys.may_keep_in_file():
            encrypting.add_key_to_file()
            if User.objects.exists():
                self.stdout.write(
                    f"New data is now encrypted with {settings.HITL_DATA_KEY_FILE}. Back that file up. "
                    "`hitl-console encrypt` encrypts what is stored already."
                )
        data_keys.require_for_writing()

    def _start_redis(self, children: processes.Processes) -> None:
        folder = settings.HITL_DATA_DIR
        addresses = {"base_url": settings.HITL_BASE_URL}
        if given := environment.text("HITL_REDIS_URL"):
            redis_checks.require_usable()
            if fault := redis_server.fault_of(given):
                raise CommandError(
                    f"No Redis answers at HITL_REDIS_URL: {fault} Start it, or unset the variable."
                )
        else:
            # The last address is kept if it can be, so that other processes find Redis again.
            url = environment.saved_addresses(folder).get("redis_url", "")
            if url:
                redis_server.stop_leftover(url)
            if not url or processes.is_listening(urlsplit(url).port or 0):
                url = f"redis://:{secrets.token_hex(24)}@127.0.0.1:{redis_server.free_port()}"
            children.start(
                "Redis server", redis_server.command_for(url, folder), {}, log=folder / "redis.log"
            )
            children.watch(lambda: not redis_server.fault_of(url))
            settings.HITL_REDIS_URL = addresses["redis_url"] = url
        draft = folder / "addresses.tmp"
        draft.write_text(json.dumps(addresses))
        draft.replace(folder / environment.ADDRESSES_FILE)
