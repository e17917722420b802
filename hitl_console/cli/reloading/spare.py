"""The spare process. It has imported our libraries and none of the developer's code, and forks each worker.

Importing those libraries takes longer than a reload may. This process has one thread and no connection,
so it is safe to fork. multiprocessing's fork server would stay in the terminal's process group, and
would change how a tool's own `multiprocessing` starts processes.
"""

import faulthandler
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NoReturn

import django
from django.core.management import CommandError, call_command, load_command_class

from hitl_console import project
from hitl_console.base import environment, logs
from hitl_console.cli.main import prepare_process
from hitl_console.worker import own_imports
from hitl_console.worker.link import START, Failed, Link

# The slow ones of those that need no settings. An extra may be missing.
_LIBRARIES = """
    apprise billiard.pool celery.apps.worker celery.backends.base celery.events.receiver
    celery.worker.consumer cryptography.fernet detect_secrets.plugins django.contrib.auth.hashers
    django.db.migrations.loader django.db.models django.template.defaulttags django.urls django.utils.log
    django.views.generic griptape.configs.drivers griptape.structures griptape.tools httpx jsonschema
    kombu.matcher kombu.transport.redis mcp numpy openai unittest.mock
"""


def main() -> None:
    requests = socket.socket(fileno=int(sys.argv[1]))
    sys.argv = ["hitl-console", "worker"]
    prepare_process("worker")
    for library in _LIBRARIES.split():
        with suppress(ImportError):
            import_module(library)
    # A project's settings and models are the developer's code, and ours cannot be imported before them.
    if not environment.text(project.VARIABLE):
        django.setup()
        import_module("hitl_console.worker.reloadable")
    # Leaves no zombies. `up` learns of a worker's end from its connection.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            if not os.fork():
                requests.close()
                _become_worker(connection)


def _become_worker(connection: Connection) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # Unlike Python's own, NumPy's generator would give every worker the same numbers.
        if random := sys.modules.get("numpy.random"):
            random.seed()
        faulthandler.enable(logs.unmasked(sys.stderr))
        # The processes that tools start must not keep it open.
        os.set_inheritable(connection.fileno(), False)
        os.register_at_fork(after_in_child=connection.close)
        connection.send(os.getpid())
        _work(Link(connection))
    finally:
        # A normal exit would wait for the threads that the developer's files have started.
        os._exit(1)


def _work(link: Link) -> None:
    own_imports.follow(link)
    try:
        if (module := environment.text(project.VARIABLE)) and START not in link.order.skip:
            with link.step("The Django project"):
                project.set_up_beside(module)
        else:
            django.setup()
        call_command(load_command_class("hitl_console.cli", "worker"), link=link)
    except BaseException as error:
        if link.may_serve.is_set():
            traceback.print_exc()
        else:
            link.send(Failed(logs.masked(_explain(error))))


def _explain(error: BaseException) -> str:
    if isinstance(error, CommandError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno) for frame in frames if own_imports.is_own(frame.filename)]
    if isinstance(error, SyntaxError):
        places = [(error.filename or "", error.lineno)]
    cause = f"{type(error).__name__}: {error}".rstrip(".: ") + "."
    return "{}:{} failed to load: {}".format(*places[-1], cause) if places else cause


if __name__ == "__main__":
    main()
