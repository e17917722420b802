"""Speaking to a gateway as its client."""

import json

from hitl_console.core.models import Request
from tests.support.waiting import wait_until


class Gateway:
    def __init__(self, process, log):
        self.process, self._log = process, log

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def call(self, number, name="pay", params=None, **arguments):
        params = {"name": name, "arguments": arguments, **(params or {})}
        self.send({"id": number, "method": "tools/call", "params": params})

    def cancel(self, number, reason):
        self.send({"method": "notifications/cancelled", "params": {"requestId": number, "reason": reason}})

    def reply(self):
        return json.loads(self.process.stdout.readline())

    def texts(self):
        return [block["text"] for block in self.reply()["result"]["content"]]

    def lines_at_server(self):
        """A ping comes back after all that was sent before it, and proves that nothing else came back."""
        self.send({"id": "ping", "method": "ping"})
        assert self.reply()["id"] == "ping"
        return [line for line in self._log.read_bytes().splitlines() if b'"ping"' not in line]

    def calls_at_server(self):
        return [
            json.loads(line)["params"]["arguments"] for line in self.lines_at_server() if b"/call" in line
        ]


def pending():
    return wait_until(lambda: Request.objects.filter(status="pending").first())


def ended(request):
    wait_until(
        lambda: request.refresh_from_db() or request.action_status in ("succeeded", "failed", "skipped")
    )
    return request.action_status, request.void_because or request.action.result
