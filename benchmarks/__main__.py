"""Run every benchmark, or those named, each in a process of its own."""

import argparse
import pkgutil
import subprocess
import sys
from pathlib import Path

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
known = [module.name for module in modules if not module.ispkg and not module.name.startswith("_")]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
names = parser.parse_args().names or known
if unknown := [name for name in names if name not in known]:
    parser.error(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(known)}.")

broken = []
for name in names:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        broken.append(name)
sys.exit(f"Did not finish: {', '.join(broken)}" if broken else 0)
