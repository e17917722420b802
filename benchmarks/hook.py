"""From starting the installed `hitl-client hook` to its answer for a call that a starter rule allows."""

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.systems.drivers import running
from benchmarks.systems.report import table, verdict
from tests.support.stack import ROOT

TARGET_MS = 100
WARM_UP, SAMPLES = 3, 30
CALL = {
    "session_id": "s",
    "tool_name": "Bash",
    "tool_use_id": "t",
    "tool_input": {"command": "cat app.py | head -5"},
}


def install(folder: Path) -> Path:
    client = ROOT / "client"
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", folder, client], check=True)
    subprocess.run(["uv", "venv", "-q", "--no-project", folder / "env"], check=True)
    pip = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", str(folder / "env")]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True)
    return folder / "env/bin/hitl-client"


def timed(command: Path, event: str, env: dict[str, str]) -> tuple[tuple[float, float], bytes]:
    """Milliseconds on the clock and of the hook's own CPU, and its reply."""
    payload = json.dumps({**CALL, "hook_event_name": event, "cwd": env["CLAUDE_PROJECT_DIR"]}).encode()
    began, cpu = time.monotonic(), cpu_seconds()
    done = subprocess.run([command, "hook", "claude-code"], input=payload, env=env, capture_output=True)
    times = (time.monotonic() - began) * 1000, (cpu_seconds() - cpu) * 1000
    assert (done.returncode, done.stderr) == (0, b""), done
    return times, done.stdout


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running() as (console, _):
        command, url = install(Path(folder)), console.stack.url
        rules = subprocess.check_output([command, "hook", "rules"], text=True)
        console.stack.command("rules", "apply", "-", input=rules).check_returncode()
        (project := Path(folder, "project")).mkdir()
        (project / "app.py").touch()
        env = {"HITL_BASE_URL": url, "HITL_TOKEN": console.cast.token("rita"), "XDG_STATE_HOME": folder}
        env = {**os.environ, **env, "PYTHONPATH": "", "CLAUDE_PROJECT_DIR": str(project)}
        answers, reports = [], []
        for _ in range(WARM_UP + SAMPLES):
            times, reply = timed(command, "PreToolUse", env)
            assert json.loads(reply)["hookSpecificOutput"]["permissionDecision"] == "allow", reply
            answers.append(times)
            reports.append(timed(command, "PostToolUse", env)[0])

    rows = []
    for name, samples in {"Allowed by a rule": answers, "Result reported": reports}.items():
        clock, cpu = zip(*samples[WARM_UP:], strict=True)
        figures = statistics.median(clock), min(clock), statistics.median(cpu)
        target = f"under {TARGET_MS} ms", verdict(figures[0] < TARGET_MS)
        rows.append((name, *(f"{figure:.0f} ms" for figure in figures), *target))
    table(("Process start to exit", "p50", "Fastest", "Its CPU, p50", "Target", ""), *rows)


if __name__ == "__main__":
    main()
