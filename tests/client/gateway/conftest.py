import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.client.gateway.driving import Gateway
from tests.support.stack import ROOT


@pytest.fixture
def settings_for_gateway(bare_stack, cast):
    bare_stack.start_web()
    return os.environ | {
        "PYTHONPATH": str(ROOT / "client"),
        "HITL_BASE_URL": bare_stack.url,
        "HITL_TOKEN": cast.token("rita"),
    }


@pytest.fixture
def gateway(settings_for_gateway, tmp_path):
    server = [sys.executable, Path(__file__).with_name("scripted_server.py"), log := tmp_path / "server.log"]
    with ExitStack() as running:

        def start(*options, cwd=None, **more):
            command = [sys.executable, "-m", "hitl_client", "mcp", "--name", "bank", *options, "--", *server]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            return Gateway(
                running.enter_context(
                    subprocess.Popen(command, env=settings_for_gateway | more, cwd=cwd, **pipes)
                ),
                log,
            )

        yield start
