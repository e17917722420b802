"""An approval goes to a call that someone waits for, or is kept for the next."""

import asyncio
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import mcp
import pytest

from hitl_console.base import clock
from hitl_console.core import rules
from hitl_console.core.models import Action, Request
from tests.client.gateway.driving import ended, pending
from tests.support.engine import decide
from tests.support.waiting import wait_until

pytestmark = pytest.mark.databases("sqlite")
SDK_SERVER = """
import sys
from mcp.server.fastmcp import FastMCP
from pydantic import BaseModel

class Receipt(BaseModel, extra="forbid"):
    paid: int

server = FastMCP(log_level="ERROR")

@server.tool()
def pay(amount: int) -> Receipt:
    with open(sys.argv[1], "a") as ledger:
        print(amount, file=ledger)
    return Receipt(paid=amount)

server.run()
"""


@pytest.fixture
def proxy(bare_stack):
    """Before the console. It notes each call, and keeps the reply to `start` until `may_answer` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = http.request(self.command, self.path, content=body, headers=dict(self.headers))
            if self.path.endswith("/start"):
                server.may_answer.wait()
            self.send_response_only(
                server.failure if self.path.endswith("/start") and server.failure else reply.status_code
            )
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    with (
        httpx.Client(base_url=bare_stack.url, timeout=60) as http,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        server.paths, server.may_answer, server.failure = [], threading.Event(), None
        server.url, server.handle_error = f"http://127.0.0.1:{server.server_port}", lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def becomes(request, status):
    wait_until(lambda: request.refresh_from_db() or request.action_status == status)


def test_an_approval_that_was_started_for_a_call_that_never_ran_is_given_back(gateway, proxy, cast):
    olive, relay = cast.actor("olive"), gateway(HITL_BASE_URL=proxy.url)
    relay.call(1, amount=1)
    becomes(unwanted := decide(olive, pending()), "running")
    relay.call(2, amount=2)
    becomes(request := decide(olive, pending()), "running")
    relay.cancel(1, "The user pressed stop")
    relay.cancel(2, "Request timed out")
    assert relay.calls_at_server() == []
    proxy.may_answer.set()
    assert ended(unwanted) == ("skipped", "The caller cancelled the call.")
    becomes(request, "not_started")

    proxy.may_answer.clear()
    relay.call(3, amount=2)
    becomes(request, "running")
    relay.process.stdin.close()
    assert relay.process.wait() == 0
    becomes(request, "not_started")

    proxy.may_answer.set()
    proxy.failure, relay = 504, gateway("--hold", "0", HITL_BASE_URL=proxy.url)
    relay.call(1, amount=2)
    assert "did not answer" in relay.texts()[0]
    proxy.failure = None
    relay.call(2, amount=2)
    assert (relay.texts(), ended(request)[0]) == (['{"amount": 2}'], "succeeded")
    assert (Request.objects.count(), relay.calls_at_server()) == (2, [{"amount": 2}])


def test_identical_calls_share_one_wait_and_each_takes_three_exchanges(gateway, proxy, cast):
    proxy.may_answer.set()
    relay, count = gateway(HITL_BASE_URL=proxy.url), 12
    for number in range(count):
        relay.call(number, amount=5)
    assert relay.calls_at_server() == []
    decide(cast.actor("olive"), pending(), "deny")
    assert all("denied" in relay.texts()[0] for _ in range(count))
    assert len(proxy.paths) <= 4

    rules.create_rule(actor=cast.actor("ada"), spec=rules.RuleSpec("Pay", "allow", tool="bank.pay"))
    proxy.paths.clear()
    for number in range(count):
        relay.call(number, amount=5)
    assert [relay.texts() for _ in range(count)] == [['{"amount": 5}']] * count
    wait_until(lambda: Action.objects.filter(status="succeeded").count() == count)
    assert len(proxy.paths) == 3 * count

    relay.call("a", "look")
    request = pending()
    wait_until(lambda: str(request.pk) in proxy.paths[-1])
    relay.send(b'[{"method":"notifications/cancelled","params":{"requestId":"a"}}]')
    relay.call("b", "look")
    wait_until(lambda: request.refresh_from_db() or request.status == "cancelled")
    decide(cast.actor("olive"), pending())
    assert relay.reply() == {
        "jsonrpc": "2.0",
        "id": "b",
        "result": {"content": [{"type": "text", "text": "{}"}]},
    }


def test_an_approval_lapses_after_an_hour_and_is_only_for_its_own_team(gateway, cast):
    def asks(*options):
        relay = gateway("--hold", "0", *options)
        relay.call(1, amount=5)
        return "waiting for a person" in relay.texts()[0]

    assert asks()
    request = decide(cast.actor("olive"), pending())
    assert request.use_by - request.decided_at == timedelta(hours=1)
    assert asks("--team", "finance", "--use-within", "60")
    assert decide(cast.actor("fay"), pending()).use_within == timedelta(minutes=1)
    Action.objects.filter(pk=request.pk).update(use_by=clock.now())
    assert asks()


def test_the_sdks_client_times_out_without_a_word_and_its_call_does_not_run(
    settings_for_gateway, cast, tmp_path
):
    server = [sys.executable, "-c", SDK_SERVER, str(ledger := tmp_path / "ledger")]
    arguments = ["-m", "hitl_client", "mcp", "--name", "bank", "--", *server]
    gateway = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=settings_for_gateway)
    olive = cast.actor("olive")

    async def converse():
        late = asyncio.Queue()
        async with (
            mcp.stdio_client(gateway, errlog=sys.__stderr__) as streams,
            mcp.ClientSession(*streams, message_handler=late.put) as client,
        ):
            await client.initialize()
            await client.list_tools()
            with pytest.raises(mcp.McpError, match="Timed out"):
                await client.call_tool("pay", {"amount": 120}, timedelta(seconds=0.1))
            await asyncio.to_thread(lambda: decide(olive, pending(), arguments={"amount": 80}))
            await late.get()
            assert not ledger.exists()
            return await client.call_tool("pay", {"amount": 120})

    note = "Before this call ran, a person changed amount from 120 to 80."
    assert asyncio.run(converse()).structuredContent == {"hitl_console_note": note, "paid": 80}
    assert (ledger.read_text(), ended(Request.objects.get())[0]) == ("80\n", "succeeded")
