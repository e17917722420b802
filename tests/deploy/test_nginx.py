"""The shipped template in real nginx, in front of the real web process."""

import re
import shutil
import ssl
import subprocess
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from hitl_console.accounts import users
from hitl_console.api.common.inputs import LONGEST_WAIT_SECONDS
from hitl_console.base import limits
from hitl_console.cli.processes import is_listening
from hitl_console.core.outside import asking
from hitl_console.core.terms import Terms
from hitl_console.streams import responses
from tests.deploy.certificates import self_signed
from tests.deploy.manual import printed, shell
from tests.support import needs
from tests.support.cast import PASSWORD
from tests.support.engine import decide, start_puppet
from tests.support.ports import free_port
from tests.support.stack import ROOT
from tests.support.waiting import wait_for_request, wait_until

pytestmark = pytest.mark.databases("sqlite")
# What a system's own nginx.conf supplies, with every path kept inside the test's folder.
MAIN_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    include hitl.conf;
}
"""
HURRIED_TIMEOUT, HURRIED_KEEP_ALIVE = 4, 0.25
HURRY_STREAMS = f"""
import wrapt

@wrapt.when_imported("hitl_console.streams.responses")
def hurry(module):
    module._KEEP_ALIVE_SECONDS = {HURRIED_KEEP_ALIVE}
"""


@dataclass
class Proxy:
    url: str
    plain_url: str
    folder: Path

    def client(self, source="127.0.0.1", **headers):
        trust = ssl.create_default_context(cafile=self.folder / "fullchain.pem")
        transport = httpx.HTTPTransport(verify=trust, local_address=source)
        return httpx.Client(base_url=self.url, transport=transport, headers=headers, timeout=60)


@pytest.fixture
def proxy(bare_stack, tmp_path, request):
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    needs.require(nginx and shutil.which("envsubst"), "nginx, with envsubst,")
    self_signed(tmp_path, "IP:127.0.0.1")
    plain, secure = free_port(), free_port()
    fill_in = printed("envsubst").partition("\n")[2].replace("/etc/nginx/conf.d", str(tmp_path))
    shell(
        fill_in,
        ROOT,
        HITL_HTTP_LISTEN=f"127.0.0.1:{plain}",
        HITL_HTTPS_LISTEN=f"127.0.0.1:{secure}",
        HITL_CERTIFICATES=tmp_path,
        HITL_UPSTREAM=f"127.0.0.1:{bare_stack.port}",
    ).check_returncode()
    if getattr(request, "param", None) == "hurried":
        config = tmp_path / "hitl.conf"
        hurried, changed = re.subn(r"(?<=proxy_read_timeout )\d+", str(HURRIED_TIMEOUT), config.read_text())
        assert changed == 1
        config.write_text(hurried)
        (tmp_path / "sitecustomize.py").write_text(HURRY_STREAMS)
        bare_stack.env["PYTHONPATH"] = str(tmp_path)
    (tmp_path / "nginx.conf").write_text(MAIN_CONFIG)
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_listening(secure))
            assert server.poll() is None
            bare_stack.env["HITL_BASE_URL"] = f"https://127.0.0.1:{secure}"
            bare_stack.start_web()
            yield Proxy(bare_stack.env["HITL_BASE_URL"], f"http://127.0.0.1:{plain}", tmp_path)
        finally:
            server.terminate()


@pytest.mark.long
def test_an_operator_signs_in_and_sees_a_request_arrive_over_the_socket(proxy, sign_in, cast):
    page = sign_in("olive", url=proxy.url, ignore_https_errors=True)
    page.route("**/static/**", lambda route: route.continue_())  # Routing turns the cache off.
    page.context.clear_cookies()
    link = urlsplit(users.password_link(cast.user("olive"))).path
    page.goto(link)
    for field in page.locator("[type=password]").all():
        field.fill("another password for tests")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{proxy.url}/")
    frames = []
    page.on(
        "websocket",
        lambda socket: socket.on("framereceived", lambda frame: frames.append((socket.url, frame))),
    )
    page.reload()
    expect(page.locator("#connection")).to_have_text("Live")
    request = asking.ask(
        actor=cast.actor("rita"), tool="refund", summary="Refund 7", arguments={}, terms=Terms()
    )

    expect(page.get_by_text("Refund 7").first).to_be_visible()
    assert {url[:6] for url, frame in frames if str(request.pk) in frame} == {"wss://"}
    assert {cookie["name"]: cookie["secure"] for cookie in page.context.cookies()} == {
        "csrftoken": True,
        "sessionid": True,
    }
    # A browser also names the page in its requests for styles and scripts.
    access_log = (proxy.folder / "access.log").read_text()
    assert "GET /static/" in access_log
    assert link not in access_log


@pytest.mark.long
def test_what_the_proxy_refuses_passes_on_and_logs(proxy, bare_stack, cast):
    bodies_headers_redirects_and_the_access_log(proxy, bare_stack, cast)
    failed_sign_ins_count_against_the_client_and_not_the_proxy(proxy)


def bodies_headers_redirects_and_the_access_log(proxy, bare_stack, cast):
    with proxy.client(Authorization=f"Bearer {cast.token('rita')}") as client:
        call = b'{"tool": "refund", "arguments": {}}'
        json_type = {"Content-Type": "application/json"}
        at_limit = client.post("/api/v1/requests", content=call.ljust(limits.BODY_BYTES), headers=json_type)
        over = client.post("/api/v1/requests", content=call.ljust(limits.BODY_BYTES + 1), headers=json_type)
        client.get("/welcome/1/a-secret-link/")
        client.get("/healthz")

    assert at_limit.status_code == 201
    assert at_limit.headers["Strict-Transport-Security"] == "max-age=31536000; includeSubDomains"
    assert (over.status_code, over.json()["code"]) == (413, "body_too_large")
    assert over.headers["Content-Type"] == "application/problem+json"
    assert httpx.get(f"{proxy.plain_url}/runs/").headers["Location"] == "https://127.0.0.1/runs/"
    assert httpx.get(f"{bare_stack.url}/runs/").headers["Location"] == f"{proxy.url}/runs/"
    assert httpx.get(f"{bare_stack.url}/readyz").status_code == 200
    access_log = proxy.folder / "access.log"
    wait_until(lambda: "/healthz" in access_log.read_text())
    assert "a-secret-link" not in access_log.read_text()


def failed_sign_ins_count_against_the_client_and_not_the_proxy(proxy):
    def signs_in(name, password, source="127.0.0.1", claimed="127.0.0.9"):
        with proxy.client(source, Origin=proxy.url, **{"X-Forwarded-For": claimed}) as client:
            token = re.search(r'csrfmiddlewaretoken" value="(\w+)', client.get("/accounts/login/").text)[1]
            form = {"login": name, "password": password, "csrfmiddlewaretoken": token}
            return client.post("/accounts/login/", data=form).is_redirect

    for number in range(10):
        assert not signs_in(f"nobody{number}", "wrong", claimed=f"127.0.1.{number}")
    assert not signs_in("olive", PASSWORD)
    assert signs_in("olive", PASSWORD, source="127.0.0.2")


@pytest.mark.parametrize("proxy", ["hurried"], indirect=True)
def test_a_stream_passes_unbuffered_and_outlasts_the_timeout(proxy, bare_stack, cast):
    bare_stack.start_worker()
    run = start_puppet(cast.actor("rita"))
    with (
        proxy.client(Authorization=f"Bearer {cast.token('rita')}") as client,
        client.stream("GET", f"/api/v1/runs/{run.pk}/events") as reply,
    ):
        lines = reply.iter_lines()
        assert any("waiting_for_person" in line for line in lines)
        keep_alives = (line for line in lines if line.startswith(":"))
        needed = int(HURRIED_TIMEOUT / HURRIED_KEEP_ALIVE) + 2
        assert len(list(islice(keep_alives, needed))) == needed
        decide(cast.actor("olive"), wait_for_request(run))
        rest = list(filter(None, lines))
    assert "Refunded 50 on A-1." in "".join(rest)
    assert "RUN_FINISHED" in rest[-1]
    # From a buffer, they would have come by the hundred.
    assert sum(line.startswith(":") for line in rest) < 100


def test_the_proxy_outlasts_the_longest_long_poll_and_a_streams_silence():
    seconds = re.search(r"proxy_read_timeout (\d+)s", (ROOT / "deploy/nginx.conf.template").read_text())[1]
    assert int(seconds) > max(LONGEST_WAIT_SECONDS, responses._KEEP_ALIVE_SECONDS)
