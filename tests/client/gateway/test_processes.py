"""No server outlives its gateway, however it was started and however the gateway ends."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.stack import ROOT

pytestmark = pytest.mark.slow
# It takes no notice of its input ending. It shares the gateway's standard error, which ends once both have.
SERVER = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.1), sys.exit("Tidied up.")))
print("{}", flush=True)
time.sleep(20)
sys.exit("Left behind.")
"""


@pytest.mark.parametrize(
    ("launcher", "ending", "said"),
    [
        ('"$@"; exit', signal.SIGTERM, b"Tidied up.\n"),
        ('"$@"; exit', signal.SIGKILL, b""),
        ('"$@" & read _', None, b"Tidied up.\n"),
    ],
)
def test_a_server_behind_a_launcher_ends_with_the_gateway(launcher, ending, said):
    server = ["sh", "-c", launcher, "sh", sys.executable, "-c", SERVER]
    command = [sys.executable, "-m", "hitl_client", "mcp", "--name", "x", "--", *server]
    env = os.environ | {"PYTHONPATH": str(ROOT / "client"), "HITL_TOKEN": "unused"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env, **pipes) as gateway:
        assert gateway.stdout.readline() == b"{}\n"
        gateway.send_signal(ending) if ending else gateway.stdin.close()
        assert gateway.stderr.read() == said
