"""`hitl-client hook settings` and `hook rules`: what a person runs to set the hook up."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from . import options
from .hosts import DEFAULT_SECONDS, HOSTS, Codex, Cursor, Host, Json

# For each host: the variable that moves its folder, the usual folder, and the file.
_FILES = {
    "claude-code": ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
    "codex": ("CODEX_HOME", ".codex", "hooks.json"),
    "cursor": ("", ".cursor", "hooks.json"),
}
# The host must wait longer than the hook, or it may run the call.
_MARGIN_SECONDS = 30
_TELLING_SECONDS = 15
# Codex allows these no more.
_BRIEF = {"Interrupt": 3, "SessionEnd": 3}
# Codex takes exit code 2 as a block only if it comes with text.
_OR_BLOCK = " || { echo 'The HITL Console hook failed, so the call was not run.' >&2; exit 2; }"
_VARIABLES = r"""(?:\w+=(?:[^\s'"]|'[^']*'|"[^"]*")*\s+)*"""


def main(verb: str, arguments: list[str]) -> int:
    parser = ArgumentParser(prog=f"hitl-client hook {verb}")
    if verb == "rules":
        from . import starter_rules

        parser.description = "Print the starter rules, for `hitl-console rules apply -`."
        parser.parse_args(arguments)
        sys.stdout.write(starter_rules.text())
        return 0
    parser.description = "Print a coding agent's settings for the hook, or add them to its settings file."
    options.add_to(parser)
    parser.add_argument("--install", action="store_true", help="add them, and keep the file's other settings")
    parser.add_argument("--file", type=Path, help="with --install, such as a project's (default: your own)")
    given = parser.parse_args(arguments)
    host = HOSTS[given.host]
    if given.file and not given.install:
        parser.error("--file goes with --install")
    if not given.install:
        sys.stdout.write(_as_text(_merged({}, host, given)))
        return 0
    variable, folder, name = _FILES[host.name]
    path = given.file or Path(os.environ.get(variable) or Path.home() / folder, name)
    try:
        sys.stdout.write(_install(path, host, given))
    except (OSError, ValueError, RecursionError) as error:
        advice = "Put that right and run this again, or leave out --install and copy the settings in."
        sys.stderr.write(f"{path} was left as it is: {error}\n{advice}\n")
        return 1
    return 0


def _install(path: Path, host: Host, given: Namespace) -> str:
    # A link, as into a repository of dotfiles, stays a link.
    real = path.resolve()
    content = real.read_bytes() if real.exists() else b""
    before = json.loads(content, object_pairs_hook=_without_repeats) if content.strip() else {}
    settings = _merged(before, host, given)
    if settings != before:
        _replace(real, _as_text(settings))
    said = f"Added the hook to {path}." if settings != before else f"{path} has the hook already."
    steps = "".join(f"- {step}\n" for step in _steps_left(host, settings))
    return f"{said}\n\nLeft to do:\n{steps}"


def _steps_left(host: Host, settings: Json) -> list[str]:
    steps = []
    if isinstance(host, Codex):
        steps.append(
            "Start Codex, type /hooks, and trust these hooks. Until then it skips them, and says nothing."
        )
    else:
        steps.append(f"Start {host.title} anew.")
    if settings.get("disableAllHooks"):
        steps.append("Take disableAllHooks out of that file, or no hook runs.")
    if missing := [name for name in ("HITL_BASE_URL", "HITL_TOKEN") if not os.environ.get(name)]:
        steps.append(f"Set {' and '.join(missing)} where {host.title} starts.")
    rules = "hitl-client hook rules | hitl-console rules apply -"
    return [*steps, f"Unless the console has the starter rules, have an admin run: {rules}"]


def _merged(before: Any, host: Host, given: Namespace) -> Json:
    if not (isinstance(before, dict) and isinstance(hooks := before.get("hooks", {}), dict)):
        raise ValueError("it and its `hooks` must be JSON objects")
    names = (host.asking_event, *host.telling_events)
    if wrong := [name for name in names if not isinstance(hooks.get(name, []), list)]:
        raise ValueError(f"`hooks.{wrong[0]}` must be a list")
    groups = hooks.get(host.asking_event, [])
    earlier = next((each["command"] for group in groups for each in _in(group) if _is_ours(each, host)), "")
    hooks = hooks | {
        name: _placed(hooks.get(name, []), _group(host, name, given, earlier), host) for name in names
    }
    return ({"version": 1} if isinstance(host, Cursor) else {}) | before | {"hooks": hooks}


def _group(host: Host, event: str, given: Namespace, earlier: str) -> Json:
    """With no matcher, so that a host's new tool is held too. What was set for the earlier hook stays."""
    variables = re.match(_VARIABLES, earlier)
    command = f"{variables[0] if variables else ''}{_program()} hook {host.name}"
    hook: Json = {"command": command, "timeout": _BRIEF.get(event, _TELLING_SECONDS)}
    if event == host.asking_event:
        team = _flag_in(earlier, "--team") if given.team is None else given.team
        seconds = given.timeout or float(_flag_in(earlier, "--timeout") or DEFAULT_SECONDS)
        command += f" --team={shlex.quote(team)}" if team else ""
        command += f" --timeout={seconds:g}" if seconds != DEFAULT_SECONDS else ""
        # PowerShell has no such operator.
        hook = {"command": command + _OR_BLOCK * (os.name != "nt"), "timeout": int(seconds) + _MARGIN_SECONDS}
        hook |= {"failClosed": True} if isinstance(host, Cursor) else {"onFailure": "block"}
    return hook if isinstance(host, Cursor) else {"hooks": [{"type": "command", **hook}]}


def _placed(groups: list[Any], ours: Json, host: Host) -> list[Any]:
    """Ours takes the place of an earlier one, as Codex knows which hooks are trusted by their places."""
    placed = []
    for group in groups:
        others = [each for each in _in(group) if not _is_ours(each, host)]
        if others == _in(group):
            placed.append(group)
        elif others:
            placed.append(group | {"hooks": others})
        elif ours not in placed:
            placed.append(ours)
    return placed if ours in placed else [*placed, ours]


def _in(group: Any) -> list[Any]:
    """Cursor has hooks where the others have groups of them."""
    return group["hooks"] if isinstance(group, dict) and isinstance(group.get("hooks"), list) else [group]


def _is_ours(hook: Any, host: Host) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    return bool(re.search(rf"""hitl[-_]client(\.exe)?['"]? +hook .*\b{host.name}\b""", str(command)))


def _flag_in(command: str, flag: str) -> str:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(flag, dest="value", nargs="?")
    return parser.parse_known_args(shlex.split(command))[0].value or ""


def _program() -> str:
    """By its full path, since a host may have another PATH, and the project could be on that."""
    if (script := Path(sys.argv[0])).stem == "hitl-client":
        return shlex.quote(script.absolute().as_posix())
    # -P keeps the project's own modules out.
    return f"{shlex.quote(Path(sys.executable).as_posix())} -P -m hitl_client"


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"it has {max(names, key=names.count)!r} twice, and one would be lost")
    return dict(pairs)


def _as_text(settings: Json) -> str:
    return json.dumps(settings, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _replace(path: Path, text: str) -> None:
    """All at once, so that a full disk cannot leave half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        new = Path(folder, path.name)
        new.write_bytes(text.encode(errors="backslashreplace"))
        if path.exists():
            shutil.copymode(path, new)
        new.replace(path)
