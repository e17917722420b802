import subprocess
import sys

import pytest

from tests.support.stack import ROOT


@pytest.mark.slow
@pytest.mark.databases("postgres")
def test_the_raw_rows_of_the_history_benchmark_fit_the_log():
    command = [sys.executable, "-c", "from benchmarks import history; history.REPEATS = 1; history.main(700)"]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    newest = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("newest")]
    assert newest == ["50", "50"]
