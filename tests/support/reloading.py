"""A developer at work beside `up --reload`."""

from contextlib import contextmanager

import httpx

from tests.support import commands
from tests.support.waiting import wait_until

_AGENT = """\
from griptape.structures import Agent
from hitl_console import register
from hitl_console.testing import ScriptedPromptDriver
{top}

@register({name!r})
def build():
    {inside}
    return Agent(prompt_driver=ScriptedPromptDriver(lambda turn: {reply}))
"""


def agent(name, reply="'hello'", top="", inside=""):
    """The source of an agent. `reply` is an expression."""
    return _AGENT.format(name=name, reply=reply, top=top, inside=inside)


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)


class Developer:
    def __init__(self, folder, up, api):
        self.folder, self.up, self.api = folder, up, api

    @contextmanager
    def reloading(self):
        """Waits for the reload that follows the last change which `up` has noticed."""
        before = len(self.up.output())
        yield

        def has_reloaded():
            said = self.up.output()[before:]
            assert self.up.process.poll() is None, said
            return " changed.\n" in said and "Reloaded: " in said.rpartition(" changed.\n")[2]

        wait_until(has_reloaded)
        self.said = self.up.output()[before:]

    def save(self, files):
        """Gives what the terminal then said."""
        with self.reloading():
            write(self.folder, files)
        return self.said

    def start(self, agent, text="Hi"):
        return self.api.post("/runs", json={"agent": agent, "input": text}).raise_for_status().json()["id"]

    def output_of(self, run_id):
        run = self.api.get(f"/runs/{run_id}", params={"wait": 30}).json()
        assert run["status"] == "succeeded", (run, self.up.output())
        return run["output"]

    def ask(self, agent, text="Hi"):
        return self.output_of(self.start(agent, text))

    def knows(self, agent):
        return "unknown_agent" not in self.api.post("/runs", json={"agent": agent}).text

    def request_of(self, run_id):
        pending = {"run_id": run_id, "status": "pending"}
        return wait_until(lambda: self.api.get("/requests", params=pending).json()["items"])[0]

    def approve(self, request):
        decision = {"action": "approve", "version": request["version"]}
        self.api.post(f"/requests/{request['id']}/decision", json=decision).raise_for_status()


@contextmanager
def developing(folder, verb="up", **env):
    with commands.serving(folder, verb, options=["--reload"], **env) as up:
        token = commands.run(folder, "token", "create", "admin", **env).stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{up.url}/api/v1", headers=headers, timeout=60) as api:
            yield Developer(folder, up, api)
