"""From saving an agent's file under `up --reload` to the end of a run that has the new code."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.systems.report import table, verdict
from tests.project import shop
from tests.support.reloading import agent, developing, write

TARGET_SECONDS = 2
SAVES = 20


def source(version: int) -> dict[str, str]:
    # Griptape's default driver brings OpenAI's SDK, as a real agent's would.
    return {"agents/timed.py": agent("timed", f"'{version}'", inside="Agent()")}


def measure(*, in_project: bool) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write(folder, source(0))
        if in_project:
            shop.write(folder)
        with developing(folder, HITL_DJANGO_SETTINGS="shop.settings" if in_project else "") as dev:
            # The web process imports the API at its first call.
            dev.ask("timed")
            for version in range(1, SAVES + 1):
                began = time.monotonic()
                dev.save(source(version))
                assert dev.ask("timed") == str(version)
                seconds.append(time.monotonic() - began)
    return seconds


def main() -> None:
    rows = []
    for name, in_project in {"Alone": False, "Beside a Django project": True}.items():
        seconds = measure(in_project=in_project)
        figures = f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s", f"{os.getloadavg()[0]:.1f}"
        rows.append((name, *figures, f"{TARGET_SECONDS} s", verdict(max(seconds) <= TARGET_SECONDS)))
    table(("Save to a finished run", "p50", "Slowest", "Load average", "Target", ""), *rows)


if __name__ == "__main__":
    main()
