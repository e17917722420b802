"""The console's settings on a temporary data folder. HITL_TEST_DATABASE=postgres tests on PostgreSQL."""

# ruff: noqa: E402, F403, F405
import atexit
import gc
import os
import secrets
import shutil
import socket
import sys
import tempfile
from pathlib import Path

for name in list(os.environ):
    if name.startswith(("HITL_", "OPENAI_", "OTEL_")) and "_TEST_" not in name:
        del os.environ[name]
# The tests start many processes, and each would compile Django and Griptape anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(20_000)  # as the command does
os.environ["HITL_DATA_DIR"] = tempfile.mkdtemp(prefix="hitl-tests-")
atexit.register(shutil.rmtree, os.environ["HITL_DATA_DIR"], ignore_errors=True)
# Saved now, so that the processes that tests start share this one's keys.
for name in ("audit.key", "data.key"):
    Path(os.environ["HITL_DATA_DIR"], name).write_text(secrets.token_urlsafe(48))
# Nothing can listen on port 0, so a test without the mock reaches no Slack.
os.environ["HITL_SLACK_API_URL"] = "http://127.0.0.1:0/"
# Playwright runs an event loop in the tests' thread.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from hitl_console.base.database_config import databases
from hitl_console.settings import *

LOGGING_CONFIG = None
ALLOWED_HOSTS = [*ALLOWED_HOSTS, "testserver"]

TEST_DATABASE = os.environ.get("HITL_TEST_DATABASE", "sqlite")
if TEST_DATABASE == "postgres":
    # The `postgres` fixture starts a server here.
    with socket.create_server(("127.0.0.1", 0)) as unused:
        DATABASES = databases(f"postgresql://hitl@127.0.0.1:{unused.getsockname()[1]}/postgres")
elif TEST_DATABASE == "sqlite":
    # A file, as workers and web servers open it too.
    (HITL_DATA_DIR / "test").mkdir()
    DATABASES["default"]["TEST"] = {"NAME": str(HITL_DATA_DIR / "test/db.sqlite3")}
    # Only for this process, where waiting for the disk is much of each test's time.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
else:
    raise ValueError(f"HITL_TEST_DATABASE must be sqlite or postgres, not {TEST_DATABASE!r}.")
DATABASES["default_leases"]["TEST"] = {"MIRROR": "default"}
