import argparse
import io
import random
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
from tests.chaos.run import HELD, RUNS_PER_FAULT, run_chaos

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Run the console under faults.")
parser.add_argument("--runs", type=int, default=1000, help="default: %(default)s")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
parser.add_argument("--runs-per-fault", type=int, default=RUNS_PER_FAULT, help="default: %(default)s")
parser.add_argument("--held", type=int, default=HELD, help="runs held when a worker is hit (%(default)s)")
parser.add_argument("--sqlite", action="store_true", help="on SQLite, with the faults that it can have")
options = parser.parse_args()
if min(options.runs, options.runs_per_fault) < 1:
    parser.error("Each number must be at least 1.")

folder = Path(tempfile.mkdtemp(prefix="hitl-chaos-"))
print(f"Seed {options.seed}. Logs and the ledger are in {folder}, and stay if a promise breaks.", flush=True)
with redirect_stdout(io.StringIO()):
    report = run_chaos(
        options.seed,
        options.runs,
        folder,
        options.runs_per_fault,
        on_sqlite=options.sqlite,
        held=options.held,
    )

for name, count in report.happened.items():
    print(f"{count:7,} {name}")
for promise, breaches in report.broken.items():
    print(f"BROKEN {len(breaches)} times: {promise}" if breaches else f"kept: {promise}")
    for breach in breaches[:10]:
        print(f"    {breach}")
if any(report.broken.values()):
    sys.exit(1)
shutil.rmtree(folder)
