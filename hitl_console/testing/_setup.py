"""Django, a database and Griptape's defaults, for one test."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import django
from attrs import define, field
from django.apps import apps
from django.conf import settings
from django.db import connections
from django.test import override_settings
from griptape.configs.drivers import DriversConfig
from griptape.drivers.embedding import BaseEmbeddingDriver
from griptape.drivers.vector.local import LocalVectorStoreDriver

from hitl_console.base import clock
from hitl_console.base.database_config import GUEST, ROUTER, databases
from hitl_console.griptape.models.scripted import ScriptedPromptDriver
from hitl_console.project import console_settings

_NO_MODEL = "Griptape's default model is off in tests. Call hitl.script(), or give the agent a prompt_driver"


def set_up_django(data_dir: Path) -> dict[str, Any]:
    """Use the project's Django if there is one. Gives the settings that the console needs on top."""
    if not settings.configured:
        settings.configure(LOGGING_CONFIG=None)
    if not apps.ready:
        django.setup()
    with mock.patch.dict(os.environ, _environment(data_dir), clear=True):
        ours = console_settings(import_module("hitl_console.settings"))
    return ours | {"HITL_DATA_KEYS": [secrets.token_hex()], "HITL_DATA_KEY_FILE": None}


def migrate(url: str, data_dir: Path) -> None:
    """In another process, as the console's apps are not installed in a project's Django."""
    command = [sys.executable, "-m", "hitl_console", "migrate"]
    env = _environment(data_dir) | {"HITL_DATABASE_URL": url}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The console's test database could not be made:\n{done.stderr}")


@contextmanager
def connected_to(url: str) -> Iterator[None]:
    """Give the console this database, beside whatever Django has already, with the clock at now."""
    ours = databases(url, alias=GUEST)
    connections.settings.update(ours)
    connections.configure_settings(connections.settings)
    try:
        with override_settings(DATABASE_ROUTERS=[ROUTER, *settings.DATABASE_ROUTERS]):
            yield
    finally:
        clock.offset = timedelta()
        for alias in ours:
            connection: Any = connections[alias]
            connection.close()
            if connection.vendor == "postgresql":
                connection.close_pool()
            del connections[alias], connections.settings[alias]


def _environment(data_dir: Path) -> dict[str, str]:
    """Without the shell's HITL_* variables, which may point at a real console."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "HITL_AGENTS" or not name.startswith("HITL_")
    }
    return kept | {"HITL_DATA_DIR": str(data_dir)}


@define
class _ConstantEmbeddings(BaseEmbeddingDriver):
    model: str = field(default="constant", kw_only=True)

    def try_embed_chunk(self, chunk: str, **_: Any) -> list[float]:
        return [1.0]


@contextmanager
def offline() -> Iterator[None]:
    """Griptape's defaults call OpenAI, even to store an off-prompt tool's output."""
    embeddings = _ConstantEmbeddings()
    config = DriversConfig(
        prompt_driver=ScriptedPromptDriver(lambda _: LookupError(_NO_MODEL)),
        embedding_driver=embeddings,
        vector_store_driver=LocalVectorStoreDriver(embedding_driver=embeddings),
    )
    with config, override_settings(HITL_REDIS_URL=""):
        yield
