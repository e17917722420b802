import atexit
import gc
import os
import shutil
import sys
import tempfile
from importlib.metadata import version

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, load_command_class

from hitl_console.base import environment, logs

_USAGE = """\
usage: hitl-console COMMAND [--help]

  demo      Try the console, with example agents and requests already waiting
  init      Write a starter agents/ folder
  up        Run Redis, the web server and a worker on this machine
  run       Start or rejoin a run from this terminal
  cases     Export people's decisions as test cases
  eval      Put those cases to today's agents
  agent     Pause or resume an agent
  user      Add a user, or print a link to set a password
  rules     Export the rules as YAML, or make them match a file
  token     Create an API token
  audit     Verify or export the history
  prune     Remove old journals, or erase old content
  restored  Declare that the database has gone back in time
  encrypt   Encrypt stored data, or change its key

  web, worker, migrate, check --deploy    The parts, for production"""
_WRITE_ANYTHING = ("shell", "dbshell", "loaddata", "flush")


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(_USAGE)
        return
    if arguments == ["--version"]:
        print(version("hitl-console"))
        return
    prepare_process(arguments[0])
    try:
        if arguments[0] in ("worker", "eval") and (module := environment.text("HITL_DJANGO_SETTINGS")):
            _work_beside(module, arguments)
        else:
            django.setup()
            if settings.HITL_SECOND_ADMIN and arguments[0] in _WRITE_ANYTHING:
                _record_use(arguments[0])
            execute_from_command_line(["hitl-console", *arguments])
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")


def prepare_process(command: str) -> None:
    # At Python's default, looking for garbage takes a quarter of the time that starting does.
    gc.set_threshold(20_000)
    # Python would look once more as it exits, which takes a quarter of a short command's time.
    atexit.register(gc.freeze)
    # Other commands print tokens and links on purpose.
    logs.mask_output(stdout=command in ("web", "worker"))
    os.environ["DJANGO_SETTINGS_MODULE"] = "hitl_console.settings"
    if command not in ("up", "web", "worker"):
        os.environ.setdefault("HITL_LOG_LEVEL", "WARNING")
    if command == "demo":
        os.environ.setdefault("HITL_DATA_DIR", ".hitl-demo")
    if command == "eval":
        # It stores nothing, and would otherwise leave a data folder with a key in the project.
        os.environ["HITL_DATA_DIR"] = folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _record_use(command: str) -> None:
    from hitl_console.cli.raw_commands import RecordUse

    RecordUse().run_from_argv(["hitl-console", command, command])


def _work_beside(module: str, arguments: list[str]) -> None:
    """Django would look for the command among the project's apps, which ours are not."""
    from hitl_console import project

    project.set_up_beside(module)
    load_command_class("hitl_console.cli", arguments[0]).run_from_argv(["hitl-console", *arguments])
