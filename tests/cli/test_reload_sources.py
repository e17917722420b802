"""Which changes on a real disk count as a change to the agents' code."""

import itertools
import os
import shutil
import threading
import time
from contextlib import closing

import pytest
import watchfiles

from hitl_console.cli.reloading.sources import Sources
from tests.support.reloading import agent, write
from tests.support.waiting import wait_until


@pytest.fixture(params=["notified", "polling"])
def sources(request, tmp_path, monkeypatch):
    write(tmp_path, {"project/agents/a.py": "", "project/lib/other.py": "", "elsewhere/bots/b.py": ""})
    (tmp_path / "project/agents/locked").mkdir(mode=0)
    monkeypatch.chdir(tmp_path / "project")
    if request.param == "polling":
        monkeypatch.setenv("WATCHFILES_FORCE_POLLING", "1")
    watching = Sources(["agents", str(tmp_path / "elsewhere/bots")])
    yield watching
    watching.close()
    (tmp_path / "project/agents/locked").chmod(0o700)


def changes(sources):
    return [file.name for file in wait_until(sources.changed)]


def test_a_folder_outside_the_project_is_followed_after_it_is_made_again(sources, tmp_path):
    shutil.rmtree(tmp_path / "elsewhere/bots")
    assert changes(sources) == ["b.py"]
    for name in ("c.py", "d.py"):
        write(tmp_path, {f"elsewhere/bots/{name}": ""})
        assert changes(sources) == [name]


def test_odd_files_do_not_end_the_watch(sources, tmp_path):
    agents = tmp_path / "project/agents"
    (agents / os.fsdecode(b"latin-\xff.txt")).touch()
    (agents / "loop.py").symlink_to("loop.py")
    (agents / ".#a.py").symlink_to("an editor's lock")
    for name in ("one.py", "two.py"):
        write(agents, {f"x/y/{name}": agent("a")})
        assert changes(sources) == [name]


def test_a_missing_module_counts_even_if_it_is_written_before_its_error_is_known(sources, tmp_path):
    write(tmp_path, {"project/agents/a.py": "import lib.prices"})
    assert changes(sources) == ["a.py"]
    # The disk's clock is coarser than ours.
    began = time.time()
    wait_until(lambda: time.time() > began + 0.02)
    write(tmp_path, {"project/lib/prices.py": "", "project/lib/unrelated.py": ""})
    sources.expect([], ["No module named 'lib.prices'.", "No module named 'other'."])
    assert changes(sources) == ["prices.py"]


@pytest.mark.parametrize("listings", range(4))
def test_a_folder_may_go_while_it_is_listed(sources, tmp_path, monkeypatch, listings):
    agents, scandir, turns = tmp_path / "project/agents", os.scandir, itertools.count()

    def scandir_as_it_goes(path):
        is_ours = threading.current_thread() is threading.main_thread() and str(path).startswith(str(agents))
        if is_ours and next(turns) == listings:
            agents.rename(tmp_path / "gone")
        return scandir(path)

    write(agents, {"team/x.txt": "", "a.py": "changed"})
    monkeypatch.setattr(os, "scandir", scandir_as_it_goes)
    assert changes(sources) == ["a.py"]
    assert not agents.exists()
    write(tmp_path, {"gone/back.py": ""})
    (tmp_path / "gone").rename(agents)
    wait_until(lambda: agents / "back.py" in sources.changed())


def test_a_folder_made_just_before_the_watch_begins_is_followed(tmp_path, monkeypatch):
    agents, watch = tmp_path / "agents", watchfiles.watch

    def watch_late(*folders, **options):
        if not (agents / "team").exists():
            write(agents, {"team/one.py": agent("one")})
        return watch(*folders, **options)

    agents.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watchfiles, "watch", watch_late)
    with closing(Sources(["agents"])) as sources:
        assert changes(sources) == ["one.py"]
        write(agents, {"team/two.py": agent("two")})
        assert changes(sources) == ["two.py"]
