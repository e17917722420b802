"""Import this first, in tests and benchmarks: it sets Django up on a temporary data folder."""

import atexit
import os
import shutil
import sys
import tempfile

import django
from django.conf import settings

for name in [name for name in os.environ if name.startswith(("HITL_", "OPENAI_")) and "_TEST_" not in name]:
    del os.environ[name]
# The tests start many processes, and each would compile Django and Griptape anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.update(
    DJANGO_SETTINGS_MODULE="hitl_console.settings",
    HITL_DATA_DIR=tempfile.mkdtemp(prefix="hitl-tests-"),
    # Playwright runs an event loop in the tests' thread.
    DJANGO_ALLOW_ASYNC_UNSAFE="1",
)
atexit.register(shutil.rmtree, os.environ["HITL_DATA_DIR"], ignore_errors=True)
settings.LOGGING_CONFIG = None
settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "testserver"]
django.setup()
