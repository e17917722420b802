"""Real Codex, with a scripted model, in a network namespace that has only loopback.

As a script, this is the first process there. It hands listening sockets out, then becomes Codex.
"""

import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PROGRAM = Path(__file__).parents[2] / ".hitl-codex/node_modules/.bin/codex"
UNSHARE = ["unshare", "--map-root-user", "--net"]
_CONFIG = """
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
model_providers.mock = {{name = "mock", base_url = "http://127.0.0.1:{port}/v1", wire_api = "responses"}}
"""


def call(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def patch(text):
    return {"type": "custom_tool_call", "name": "apply_patch", "input": text}


class _Model(BaseHTTPRequestHandler):
    """Makes the script's calls in turn. A step that is a function gets all that the model was told."""

    def do_POST(self):
        self.server.told = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        number, step = next(self.server.script, (0, None))
        if step:
            item = (step(json.dumps(self.server.told)) if callable(step) else step) | {
                "call_id": f"c{number}"
            }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind in ("created", "output_item.done", "completed"):
            event = {"type": f"response.{kind}", "response": {"id": "r"}, "item": item}
            self.wfile.write(f"event: response.{kind}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


@contextmanager
def running(script, project, env, console_port):
    """Gives Codex's process and the model."""
    home = Path(env["CODEX_HOME"])
    with ExitStack() as cleanup:
        model = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), _Model))
        model.script = enumerate(script)
        threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
        cleanup.callback(model.shutdown)
        (home / "config.toml").write_text(_CONFIG.format(port=model.server_port))
        ports = [model.server_port, console_port]
        ours, theirs = map(cleanup.enter_context, socket.socketpair())
        options = ["--skip-git-repo-check", "-s", "workspace-write", "--dangerously-bypass-hook-trust"]
        inside = [sys.executable, "-P", __file__, json.dumps([theirs.fileno(), *ports])]
        command = [*UNSHARE, *inside, PROGRAM, "exec", *options, "--cd", project, "Go."]
        process = cleanup.enter_context(
            subprocess.Popen(command, env=env, cwd=home, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        )
        cleanup.callback(process.terminate)
        theirs.close()
        for port, descriptor in zip(ports, socket.recv_fds(ours, 1, len(ports))[1], strict=True):
            listener = cleanup.enter_context(socket.socket(fileno=descriptor))
            cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=_forward, args=[listener, port], daemon=True).start()
        yield process, model


def _forward(listener, port):
    with suppress(OSError):
        while True:
            threading.Thread(target=_pump, args=[listener.accept()[0], port], daemon=True).start()


def _pump(inner, port):
    with suppress(OSError), inner, socket.create_connection(("127.0.0.1", port)) as outer:
        while data := (source := select.select([inner, outer], [], [])[0][0]).recv(1 << 16):
            (outer if source is inner else inner).sendall(data)


if __name__ == "__main__":
    channel, *ports = json.loads(sys.argv[1])
    set_flags, up = 0x8914, 1
    with socket.socket() as control, socket.socket(fileno=channel) as outside:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
        listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
        socket.send_fds(outside, [b"."], [each.fileno() for each in listeners])
    os.execv(sys.argv[2], sys.argv[2:])
