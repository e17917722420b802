"""`up --reload`, with real processes. Most tests share one console, and each has agents of its own."""

import os
import py_compile
import re
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from hitl_console.base.paths import bundled
from tests.project import shop
from tests.support import browsers, commands
from tests.support.cast import PASSWORD
from tests.support.reloading import agent, developing, write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SECRET = "correct-horse-battery-staple"
CLERK = """
import inspect, os, time
from pathlib import Path
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from hitl_console import confirm, register, requires_hitl
from hitl_console.testing import ScriptedPromptDriver, call

class Desk(BaseTool):
    @activity({"description": "Waits at a gate."})
    @requires_hitl()
    def gated(self):
        return InfoArtifact("tool VERSION")

    @activity({"description": "Waits inside."})
    def asking(self):
        confirm("Go on?")
        return InfoArtifact("tool VERSION")

    @activity({"description": "Acts until it is let go."})
    @requires_hitl()
    def slow(self):
        with open("acted", "a") as file:
            file.write(f"VERSION {os.getpid()}\\n")
        while not Path("let-go").exists():
            time.sleep(0.02)
        has_own_source = "tool VERSION" in inspect.getsource(Desk.slow)
        return InfoArtifact("tool VERSION" if has_own_source else "another source")

@register("clerk")
def clerk():
    script = lambda turn: f"{turn.results[0]}, model VERSION" if turn.number else call(f"Desk.{turn.input}")
    return Agent(tools=[Desk()], prompt_driver=ScriptedPromptDriver(script))
"""


def clerk(version):
    return {"agents/clerk.py": CLERK.replace("VERSION", version)}


def workers(dev, column):
    """Of the live ones."""
    query = f"SELECT {column} FROM core_worker WHERE alive_until > strftime('%Y-%m-%d %H:%M:%f')"
    with closing(sqlite3.connect(dev.folder / ".hitl/db.sqlite3")) as connection:
        return [value for (value,) in connection.execute(query)]


def errors(dev):
    """As the Agents page has them."""
    return "".join(each for each in workers(dev, "load_errors") if each != "[]")


def processes_in(folder):
    return [
        each.parent.name for each in Path("/proc").glob("[0-9]*/cwd") if os.path.realpath(each) == str(folder)
    ]


def start_slow_action(dev):
    """Gives its run, and the id of its worker's process."""
    run = dev.start("clerk", "slow")
    dev.approve(dev.request_of(run))
    acted = dev.folder / "acted"
    return run, wait_until(lambda: acted.exists() and acted.read_text()).split()[1]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """It starts with no agents folder."""
    with developing(tmp_path_factory.mktemp("project"), SHOP_API_KEY=SECRET) as developer:
        yield developer


@pytest.fixture
def dev(shared):
    yield shared
    with shared.reloading():
        shutil.rmtree(shared.folder / "agents")
    assert "Reloaded: no agents.\n" in shared.said
    assert errors(shared) == ""


def test_every_way_of_saving_is_taken_up(dev):
    file = dev.folder / "agents/a.py"
    assert "agents/a.py changed." in dev.save({"agents/a.py": agent("a", "'one'")})
    assert dev.ask("a") == "one"

    with dev.reloading():
        file.with_name(".a.py.tmp").write_text(agent("a", "'two'"))
        file.with_name(".a.py.tmp").replace(file)
    assert dev.ask("a") == "two"

    with dev.reloading():
        file.rename(file.with_name("a.py~"))
        for number in range(30):
            file.write_text(agent("a", f"'{number:03}'"))
    assert dev.ask("a") == "029"

    # By its size and time, the bytecode still fits.
    py_compile.compile(str(file), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    same_second = file.stat().st_mtime_ns ^ 1
    with dev.reloading():
        file.with_name("draft").write_text(agent("a", "'new'"))
        os.utime(file.with_name("draft"), ns=(same_second, same_second))
        file.with_name("draft").replace(file)
    assert dev.ask("a") == "new"


def test_helpers_are_followed_wherever_they_are(dev, tmp_path):
    top = f"import sys; sys.path.append({str(tmp_path)!r})\nimport far\nfrom .parts import near"
    write(tmp_path, {"far.py": "WORD = 'far'"})
    dev.save(
        {
            "agents/parts/near.py": "WORD = 'near'",
            "late.py": "WORD = 'late'",
            "agents/a.py": agent("a", "f\"{near.WORD} {far.WORD} {__import__('late').WORD}\"", top),
        }
    )
    assert dev.ask("a") == "near far late"
    for file, expected in {
        "late.py": "near far new",
        "agents/parts/near.py": "new far new",
        tmp_path / "far.py": "new new new",
    }.items():
        dev.save({file: "WORD = 'new'"})
        assert dev.ask("a") == expected

    assert "No module named 'unwritten'" in dev.save({"agents/a.py": agent("a", top="import unwritten")})
    assert re.search(
        r"NameError.* It was raised at \S+/unwritten/__init__.py:1", dev.save({"unwritten/__init__.py": "x"})
    )
    dev.save({"unwritten/__init__.py": ""})
    assert dev.ask("a") == "hello"


def test_agents_come_move_and_go_with_their_files(dev):
    agents = dev.folder / "agents"
    dev.save({"agents/a.py": agent("a", "__name__"), "agents/team/deep/b.py": agent("b", "__name__")})
    assert dev.ask("b") == "agents.team.deep.b"
    with dev.reloading():
        (agents / "team").rename(agents / "crew")
    assert dev.ask("b") == "agents.crew.deep.b"

    assert "Two agents are named 'a'" in dev.save({"agents/copy.py": agent("a", "__name__")})
    assert dev.ask("a") == "agents.a"
    with dev.reloading():
        (agents / "a.py").unlink()
    assert dev.ask("a") == "agents.copy"

    dev.save({"agents/copy.py": agent("renamed")})
    assert (dev.knows("a"), dev.ask("renamed")) == (False, "hello")

    # Another file's error does not keep an agent whose file is deleted.
    dev.save({"agents/copy.py": "def"})
    with dev.reloading():
        shutil.rmtree(agents / "crew")
    assert (dev.knows("b"), dev.ask("renamed")) == (False, "hello")


def test_other_files_cause_no_reload(dev):
    writer = "open('agents/notes.json', 'a').write('x'); open('made.py', 'a').write('#')"
    dev.save({"agents/a.py": agent("a", top=writer, inside=writer)})
    before = len(dev.up.output())
    dev.ask("a")
    ignored = [".hitl/x.py", ".git/x.py", ".venv/lib/x.py", "agents/__pycache__/x.py", "agents/.#a.py"]
    ignored += ["agents/test_a.py", "agents/.hidden/b.py", "agents/out/data.csv"]
    write(dev.folder, dict.fromkeys(ignored, agent("unseen")) | {"agents/out/script.py": "print()"})
    dev.save({"agents/z.py": agent("z")})
    dev.ask("a")
    assert re.findall(r".* changed\.", dev.up.output()[before:]) == ["agents/z.py changed."]


FAULTS = {
    "syntax": ({"top": "def"}, "a.py:4 failed to import: SyntaxError"),
    "import": ({"top": "import nowhere"}, "a.py:4 failed to import: ModuleNotFoundError"),
    "sys.exit": ({"top": "import sys; sys.exit(3)"}, "a.py:4 failed to import: SystemExit: 3."),
    "crash": ({"top": "import os; os._exit(3)"}, "a.py ended the process while it was loading."),
    "factory": ({"inside": "1 / 0"}, "The factory of 'a' failed: ZeroDivisionError"),
    "crash in a factory": ({"inside": "import os; os._exit(3)"}, "The factory of 'a' ended the process"),
}


def test_the_last_good_code_serves_through_every_fault_while_other_files_reload(dev):
    dev.save({"agents/a.py": agent("a", "'good'"), "agents/b.py": agent("b")})
    for fault, (source, error) in FAULTS.items():
        said = dev.save(
            {"agents/a.py": agent("a", "'bad'", **source), "agents/b.py": agent("b", repr(fault))}
        )
        assert error in said
        assert "Reloaded: b. Still on the last good code: a." in said
        assert "restart" not in said
        assert error in errors(dev)
        assert errors(dev).count('["') == 1
        assert (dev.ask("a"), dev.ask("b")) == ("good", fault)

    dev.save({"agents/a.py": agent("a", "'fixed'")})
    assert (dev.ask("a"), errors(dev)) == ("fixed", "")
    wait_until(lambda: len(workers(dev, "name")) == 1)


def test_a_file_that_hangs_holds_up_no_other_and_is_taken_up_if_it_finishes(dev):
    dev.save({"agents/a.py": agent("a", "'old'"), "agents/b.py": agent("b")})
    hang = "import os, time\nwhile not os.path.exists('go-on'): time.sleep(0.02)"
    said = dev.save({"agents/a.py": agent("a", "'slow'", hang), "agents/b.py": agent("b", "'new'")})
    assert "a.py is still loading, and may hang." in said
    assert "a.py is still loading" in errors(dev)
    assert (dev.ask("a"), dev.ask("b")) == ("old", "new")

    before = len(dev.up.output())
    (dev.folder / "go-on").touch()
    wait_until(lambda: "Reloaded: a, b." in dev.up.output()[before:])
    assert (dev.ask("a"), errors(dev)) == ("slow", "")


def test_waiting_runs_go_on_with_the_new_code_and_a_started_action_finishes_on_the_old(dev):
    dev.save(clerk("1") | {"agents/b.py": agent("b")})
    parked = dev.start("clerk", "gated")
    dev.request_of(parked)
    dev.save(clerk("2"))
    held = [dev.start("clerk", "gated"), dev.start("clerk", "asking")]
    requests = [dev.request_of(run) for run in (parked, *held)]
    acting, _ = start_slow_action(dev)

    # With this error the old worker stays, and must still let go of the clerk's runs.
    dev.save(clerk("3") | {"agents/b.py": "def"})
    for request in requests:
        dev.approve(request)
    assert [dev.output_of(run) for run in (parked, *held)] == ["tool 3, model 3"] * 3

    dev.save({"agents/b.py": agent("b")})
    (dev.folder / "let-go").touch()
    assert dev.output_of(acting) == "tool 2, model 3"
    assert (dev.folder / "acted").read_text().split()[::2] == ["2"]


def test_the_agents_page_shows_the_masked_error_to_admins_until_it_is_fixed(dev, browser):
    for role in ("admin", "requester"):
        add = ("user", "add", f"the-{role}", "--role", role, "--password-stdin")
        commands.run(dev.folder, *add, input=PASSWORD).check_returncode()
    dev.save({"agents/a.py": agent("a")})
    said = dev.save({"agents/a.py": "import os; raise OSError('<b>No</b> ' + os.environ['SHOP_API_KEY'])"})
    assert "OSError: <b>No</b> [redacted]" in said
    assert SECRET not in said + errors(dev)

    with browser.new_page(base_url=dev.up.url) as admin, browser.new_page(base_url=dev.up.url) as requester:
        browsers.sign_in(admin, "the-admin").goto("/agents/")
        browsers.sign_in(requester, "the-requester").goto("/agents/")
        expect(admin.locator(".notice.bad")).to_contain_text("a.py:1 failed to import: OSError: <b>No</b>")
        expect(admin.get_by_text("Runs its last good code")).to_be_visible()
        expect(requester.get_by_text("An admin can see why")).to_be_visible()
        assert "OSError" not in requester.content()

        dev.save({"agents/a.py": agent("a")})
        admin.reload()
        expect(admin.locator(".notice.bad")).to_have_count(0)
        expect(admin.get_by_text("Runs its last good code")).to_have_count(0)


@pytest.mark.long
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_leaves_no_process_and_lets_an_action_finish_unless_pressed_twice(tmp_path, presses):
    write(tmp_path, clerk("1") | {"agents/b.py": agent("b"), "agents/c.py": "def"})
    with developing(tmp_path) as dev:
        assert "c.py:1 failed to import: SyntaxError" in errors(dev)
        _, acting_worker = start_slow_action(dev)
        dev.save(clerk("2"))
        dev.save({"agents/b.py": "def"})
        write(tmp_path, {"agents/c.py": "import os; os.system('touch hung; sleep 600')"})
        wait_until((tmp_path / "hung").exists)

        dev.up.process.send_signal(signal.SIGINT)
        wait_until(lambda: len(workers(dev, "name")) == 1)
        assert acting_worker in processes_in(tmp_path)
        if presses == 2:
            dev.up.process.send_signal(signal.SIGINT)
        else:
            (tmp_path / "let-go").touch()
        assert dev.up.process.wait() == 0
        wait_until(lambda: not processes_in(tmp_path))
        assert "Traceback" not in dev.up.output()
    with closing(sqlite3.connect(tmp_path / ".hitl/db.sqlite3")) as connection:
        [(status,)] = connection.execute("SELECT status FROM core_action")
    assert status == ("running" if presses == 2 else "succeeded")


@pytest.mark.long
def test_a_django_projects_settings_and_models_reload_even_if_broken_at_the_start(tmp_path):
    shop.write(tmp_path)
    settings, models = ((tmp_path / name).read_text() for name in ("shop/settings.py", "orders/models.py"))
    top = "from django.conf import settings; from orders.models import Order"
    source = agent("a", "f'{settings.SHOP_NAME} {Order.number.field.max_length}'", top)
    write(tmp_path, {"agents/a.py": source, "shop/settings.py": "1 / 0"})
    with developing(tmp_path, HITL_DJANGO_SETTINGS="shop.settings") as dev:
        assert "settings.py:1 failed to load: ZeroDivisionError" in errors(dev)
        dev.save({"shop/settings.py": settings})
        assert dev.ask("a") == "Zanzibar 20"

        assert "models.py:1 failed to load: SyntaxError" in dev.save({"orders/models.py": "def"})
        assert dev.ask("a") == "Zanzibar 20"
        dev.save({"orders/models.py": models.replace("max_length=20", "max_length=30")})
        assert (dev.ask("a"), errors(dev)) == ("Zanzibar 30", "")

        [name] = wait_until(lambda: len(names := workers(dev, "name")) == 1 and names)
        os.kill(int(name.split(":")[1]), signal.SIGKILL)
        assert dev.up.process.wait() == 1
        assert "The worker ended, so everything was stopped." in dev.up.output()


@pytest.mark.long
def test_the_demos_waiting_runs_go_on_after_a_reload_and_nothing_outlives_a_kill(tmp_path):
    with developing(tmp_path, "demo", HITL_DATA_DIR=".hitl") as dev:
        with dev.reloading():
            (bundled("agents") / "hotel.py").touch()
        [request] = dev.api.get("/requests", params={"agent": "hotel"}).json()["items"]
        dev.approve(request)
        assert "Hilton" in dev.output_of(request["run_id"])
        assert errors(dev) == ""

        dev.up.process.kill()
        wait_until(lambda: not processes_in(tmp_path))
