import os
import sys
from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured

_USAGE = """\
usage: hitl-console COMMAND [--help]

  demo      Try the console, with example agents and requests already waiting
  init      Write a starter agents/ folder
  up        Run Redis, the web server and a worker on this machine
  run       Start or rejoin a run from this terminal
  user      Add a user, or print a link to set a password
  token     Create an API token
  audit     Verify or export the history
  prune     Remove old finished runs' journals

  web, worker, migrate, check --deploy    The parts, for production"""


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(_USAGE)
        return
    if arguments == ["--version"]:
        print(version("hitl-console"))
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "hitl_console.settings"
    if arguments[0] not in ("up", "web", "worker"):
        os.environ.setdefault("HITL_LOG_LEVEL", "WARNING")
    if arguments[0] == "demo":
        os.environ.setdefault("HITL_DATA_DIR", ".hitl-demo")

    import django
    from django.core.management import execute_from_command_line

    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
    execute_from_command_line(["hitl-console", *arguments])
