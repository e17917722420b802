"""The code of docs/guides/chat.md as printed, with AG-UI's own client and the console's real processes."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from hitl_console.cli.processes import is_listening
from hitl_console.core import runs
from hitl_console.core.models import Request, Run
from tests.support import needs
from tests.support.engine import decide
from tests.support.ports import free_port
from tests.support.stack import ROOT
from tests.support.waiting import wait_for_request, wait_until

pytestmark = pytest.mark.databases("sqlite")

MODULES = ROOT / ".hitl-ag-ui/node_modules"
ACCOUNTS = """
def signed_in_customer(request):
    return {"zoe": "Zoë", "max": "Max"}.get(request.cookies.get("name"))
"""


def printed(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guides/chat.md").read_text(), re.S))


class Site:
    """A company's backend, and a customer's page on it."""

    def __init__(self, stack, token):
        self.folder, self.port, self.processes = stack.folder / "site", free_port(), []
        self.url = f"http://127.0.0.1:{self.port}"
        self._env = os.environ | {"HITL_URL": stack.url, "HITL_TOKEN": token}
        self.folder.mkdir()
        (self.folder / "backend.py").write_text(printed("python"))
        (self.folder / "accounts.py").write_text(ACCOUNTS)
        (self.folder / "node_modules").symlink_to(MODULES)
        customer = Path(__file__).with_name("chat_customer.mjs").read_text()
        (self.folder / "page.mjs").write_text(f"{customer}{printed('js')}report({{ ended: true }});")

    def start_backend(self):
        self.backend = self._spawn(sys.executable, "-m", "uvicorn", "backend:app", "--port", str(self.port))
        wait_until(lambda: is_listening(self.port))

    def open_page(self):
        with (self.folder / "reports").open("w") as reports:
            self.page = self._spawn("node", "page.mjs", self.url, "later", stdout=reports)

    def write(self, text):
        (self.folder / "later").write_text(text)
        self.page.send_signal(signal.SIGUSR2)

    def reports(self, field):
        assert not self.page.poll()
        lines = (self.folder / "reports").read_text().split("\n")[:-1]
        return [report for report in map(json.loads, lines) if field in report]

    def drawn(self, place):
        """All that one `show` was given, in order: each time its texts, and whether it waited for staff."""
        return [
            (
                [each["content"] for each in messages if each["role"] == "assistant"],
                any(each["role"] == "activity" and each["content"].get("waiting") for each in messages),
            )
            for messages in (each["messages"] for each in self.reports("place") if each["place"] == place)
        ]

    def client(self, name):
        return httpx.Client(base_url=self.url, cookies={"name": name}, timeout=60)

    def _spawn(self, *command, **options):
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=self._env, **options))
        return self.processes[-1]


@pytest.fixture
def site(bare_stack, cast):
    bare_stack.env |= {"HITL_AGENTS": str(ROOT / "agents"), "HITL_LEASE_SECONDS": "4"}
    site = Site(bare_stack, cast.token("rita", agents=["shop"]))
    try:
        bare_stack.start()
        site.start_backend()
        yield site
    finally:
        for process in site.processes:
            bare_stack.kill(process)


def test_a_conversation_goes_through_a_question_an_edit_a_second_message_and_restarts(site, bare_stack, cast):
    needs.require(MODULES.exists(), "@ag-ui/client, which .ci/run puts in .hitl-ag-ui,")
    site.open_page()
    wait_until(lambda: ([], True) in site.drawn(1))
    [question] = site.reports("question")
    assert question["question"] == "Of course. Which order is it about?"
    assert question["choices"] == ["Rain jacket, $129", "Camping stove, $64", "Wool socks, $18"]
    first = Run.objects.get()
    refund = wait_for_request(first)
    assert (refund.summary, first.on_behalf_of) == ("Refund $129 on order A-2041", "Zoë")

    site.write("How long will it take?")
    wait_until(lambda: site.reports("answered"))
    second = Run.objects.exclude(pk=first.pk).get(conversation_id=first.conversation_id)
    assert second.output.startswith("Our staff look at every refund")
    assert site.drawn(2)[-1] == ([second.output], False)
    assert site.drawn(1)[-1] == ([], True)

    # The page stays open while all else restarts, and Redis comes back empty.
    for process in (site.backend, bare_stack.web, bare_stack.worker):
        bare_stack.kill(process)
    bare_stack.redis.stop()
    bare_stack.redis.start()
    site.start_backend()
    bare_stack.start()
    decide(cast.actor("olive"), refund, arguments=refund.arguments | {"amount": 100}, feedback="It was worn")

    # And once more, in the middle of the reply.
    wait_until(lambda: site.drawn(1)[-1][0])
    bare_stack.kill(site.backend)
    site.start_backend()
    wait_until(lambda: site.reports("ended"))
    first.refresh_from_db()
    assert first.output.startswith("Good news: I have refunded $100 on order A-2041.")
    assert site.drawn(1)[-1] == ([first.output], False)
    growing = {"".join(texts) for texts, _ in site.drawn(1)}
    assert all(map(first.output.startswith, growing))
    assert growing - {"", first.output}
    assert not re.search("olive|It was worn|OrdersTool|sample refund", json.dumps(site.reports("place")))

    # A new page sends the same inputs, which start nothing.
    site.open_page()
    wait_until(lambda: site.reports("ended"))
    assert site.drawn(0)[-1] == ([first.output], False)
    assert (Run.objects.count(), Request.objects.count()) == (2, 2)


def test_the_backend_passes_the_last_event_id_and_lets_no_browser_choose_its_customer(site, cast):
    def events(reply):
        assert (reply.status_code, reply.headers["Content-Type"][:17]) == (200, "text/event-stream")
        found = re.findall(r"^id: (.*)\ndata: (.*)$", reply.text, re.M)
        return [{"id": event_id, **json.loads(data)} for event_id, data in found]

    def text_of(events):
        return "".join(event.get("delta", "") for event in events)

    message = {"id": "1", "role": "user", "content": "How fast is delivery?"}
    input = {"threadId": "t", "runId": "r", "messages": [message]}
    claim = {"headers": {"HITL-On-Behalf-Of": "Zoë".encode(), "HITL-Context": '{"vip": true}'}}
    with site.client("zoe") as zoe, site.client("max") as other, site.client("nobody") as stranger:
        whole = events(zoe.post("/chat", json=input))
        run = Run.objects.get(pk=whole[0]["metadata"]["hitlRunId"])
        cut = next(number for number, event in enumerate(whole) if "delta" in event)
        missed = events(zoe.get(f"/chat/{run.pk}", headers={"Last-Event-ID": whole[cut]["id"]}))
        assert text_of(whole[: cut + 1]) + text_of(missed) == text_of(whole) == run.output

        events(other.post("/chat?on_behalf_of=Zoë", json=input, **claim))
        theirs = Run.objects.exclude(pk=run.pk).get()
        assert (theirs.on_behalf_of, theirs.context) == ("Max", {})
        assert theirs.conversation_id != run.conversation_id

        for_nobody = runs.start_run(actor=cast.actor("rita"), agent="shop", input="Thanks")
        for path in (run.pk, for_nobody.pk, f"{run.pk}%3F", f"..%2F..%2Fruns%2F{run.pk}"):
            assert other.get(f"/chat/{path}", **claim).status_code == 404
        assert stranger.post("/chat", json=input, **claim).status_code == 401
        as_form = zoe.post("/chat", content=json.dumps(input), headers={"Content-Type": "text/plain"})
        assert as_form.status_code == 415
