import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import httpx
import pytest
from django.core.management import call_command
from packaging.specifiers import SpecifierSet

from tests.support import commands, needs
from tests.support.stack import ROOT


@pytest.mark.databases("sqlite")
def test_no_migration_is_missing(database, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert capsys.readouterr().out == "No changes detected\n"


def test_importing_the_package_loads_neither_django_nor_griptape():
    code = "import sys, hitl_console, hitl_console.testing; print({'django', 'griptape'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_public_names_import_before_django_is_set_up():
    code = "from hitl_console import *; import django.conf; print(django.conf.settings.configured)"
    output = subprocess.check_output([sys.executable, "-c", code], env=commands.user_environment(), text=True)
    assert output == "False\n"


def test_the_readme_names_the_pythons_that_installers_accept():
    accepted = SpecifierSet(
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    )
    first, *_, last = accepted.filter(f"3.{minor}" for minor in range(100))
    assert f"Python {first} to {last}," in (ROOT / "README.md").read_text()


@pytest.mark.slow
@pytest.mark.long
def test_the_wheel_runs_the_demo_from_an_empty_folder(tmp_path):
    needs.require(shutil.which("uv"), "uv")

    def uv(*arguments):
        subprocess.run(
            ["uv", "--quiet", *arguments], cwd=tmp_path, env=commands.user_environment(), check=True
        )

    uv("build", ROOT, "--out-dir", "dist")
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0].split("-")[0] for name in archive.namelist()} == {"hitl_console"}
    uv("venv", "--python", sys.executable)
    (empty := tmp_path / "empty").mkdir()
    program = [tmp_path / ".venv/bin/hitl-console"]

    uv("pip", "install", f"{wheel}[embedded]", "mcp>=2")
    refused = subprocess.run(
        [*program, "demo"], cwd=empty, env=commands.user_environment(), capture_output=True, text=True
    )
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "hitl-console[mcp]" in refused.stderr

    uv("pip", "install", f"{wheel}[embedded,mcp]")
    with commands.serving(empty, "demo", program=program) as demo:
        page = httpx.get(demo.url, follow_redirects=True, timeout=60)
        assert 'name="password"' in page.text
        assert f"{demo.url}/shop/" in demo.output()
        with httpx.Client(base_url=demo.url, timeout=60) as customer:
            shop = customer.get("/shop/")
            message = {"id": "1", "role": "user", "content": "I'd like a refund"}
            reply = customer.post("/shop/chat", json={"threadId": "t", "runId": "r", "messages": [message]})
        assert "Which order is it about?" in reply.text
        files = re.findall(r'(?:href|src)="(/static/[^"]+)"', page.text + shop.text)
        assert any(file.endswith(".css") for file in files)
        assert {httpx.get(demo.url + file, timeout=60).status_code for file in files} == {200}
        assert "ERROR" not in demo.output()


def test_every_path_that_the_architecture_page_names_exists():
    paths = re.findall(
        r"`([\w/]+/(?:\w+\.py)?|hints\.py)`", (ROOT / "docs/internals/architecture.md").read_text()
    )
    homes = [ROOT, ROOT / "hitl_console", ROOT / "hitl_console/core"]
    assert len(paths) > 30
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []
