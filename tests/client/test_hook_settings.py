import json
import shlex

import pytest

from hitl_client._commands import hook

THEIRS = {"type": "command", "command": "./format.sh"}
OLD = {"type": "command", "command": "HITL_TOKEN='a b' hitl-client hook codex --timeout 900 || exit 2"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "HITL_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".codex").mkdir()
    return tmp_path / ".codex/hooks.json"


def install(*flags, host="codex"):
    return hook.main(["settings", host, "--install", *flags])


def asking_hook(file):
    return json.loads(file.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("claude-code", ".claude/settings.json"),
        ("codex", ".codex/hooks.json"),
        ("cursor", ".cursor/hooks.json"),
    ],
)
def test_it_installs_what_it_prints_once(file, tmp_path, capsys, host, name):
    hook.main(["settings", host])
    printed = capsys.readouterr().out
    assert not (tmp_path / name).exists()
    for said in ("Added the hook", "has the hook already"):
        assert install(host=host) == 0
        assert (tmp_path / name).read_text() == printed
        told = capsys.readouterr().out
        assert (said in told, "HITL_TOKEN" in told, "trust" in told) == (True, True, host == "codex")


def test_it_keeps_other_settings_a_link_and_a_mode(file, tmp_path, capsys):
    real = tmp_path / "dotfiles.json"
    hooks = {
        "PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS, OLD]}],
        "Odd": 1,
        "Stop": [{"hooks": [THEIRS]}],
    }
    real.write_text(json.dumps({"note": "é\ud800", "disableAllHooks": True, "hooks": hooks}), "utf-8-sig")
    real.chmod(0o600)
    file.symlink_to(real)
    assert install() == 0
    assert "disableAllHooks" in capsys.readouterr().out
    settings = json.loads(real.read_text())
    assert (file.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert (settings["note"], settings["hooks"]["Odd"]) == ("é\ud800", 1)
    theirs, ours = settings["hooks"]["PreToolUse"]
    assert (theirs, ours.keys()) == ({"matcher": "Bash", "hooks": [THEIRS]}, {"hooks"})
    assert settings["hooks"]["Stop"][0] == {"hooks": [THEIRS]}


def test_an_earlier_hook_keeps_its_place_its_variables_and_its_flags(file):
    file.write_text(
        json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [OLD]}, {"hooks": [THEIRS]}]}})
    )
    install("--team", "it's $ours")
    install()
    words = shlex.split(asking_hook(file)["command"])
    assert {"HITL_TOKEN=a b", "--team=it's $ours", "--timeout=900"} <= set(words)
    assert (asking_hook(file)["timeout"], asking_hook(file)["onFailure"]) == (930, "block")
    assert json.loads(file.read_text())["hooks"]["PreToolUse"][1:] == [{"hooks": [THEIRS]}]
    install("--team", "")
    assert "--team" not in asking_hook(file)["command"]


@pytest.mark.parametrize(
    "content",
    [
        *(b'{"a": 1,}', b"// mine\n{}", b"[]", b'{"hooks": []}', b'{"hooks": {"Stop": {}}}'),
        *(b'{"a": 1, "a": 2}', b'{"a": 1e999}', b'{"a": "\xe9"}'),
    ],
)
def test_a_file_that_it_cannot_keep_whole_is_left_alone(file, capsys, content):
    file.write_bytes(content)
    assert install() == 1
    assert f"{file} was left as it is" in capsys.readouterr().err
    assert (file.read_bytes(), list(file.parent.iterdir())) == (content, [file])
