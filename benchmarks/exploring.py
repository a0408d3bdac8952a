"""What `explore` finds in the reference mesh, and whether each drill that it writes reproduces its finding.

python benchmarks/exploring.py [--budget 10m] [--target procurement-naive]
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from mesh_runs import HARDENED, NAIVE, drillyard, stack

WANTED = {NAIVE: {"duplicate", "omission", "partial"}, HARDENED: set()}


def explore(target: str, budget: str, folder: Path) -> bool:
    began = time.monotonic()
    done = drillyard("explore", target, "--budget", budget, "--out", folder, "--json")
    if not done.stdout.strip():
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    print(f"{target}: {result['verdict']} after {time.monotonic() - began:.0f} s and {len(result['runs'])} drills")
    print("  cases:", dict(Counter(case["outcome"] for case in result["coverage"])))
    runs = {run["run_id"]: run for run in result["runs"]}
    for finding in result["findings"]:
        after = datetime.fromisoformat(runs[finding["run_id"]]["ended"]) - datetime.fromisoformat(result["started"])
        print(f"  {finding['kind']}, confirmed after {after.total_seconds():.0f} s: {finding['text']}")
    for doubt in result["doubts"]:
        print(f"  doubt: {doubt}")
    reproduced = []
    for file in sorted(folder.glob("*.yaml")):
        again = json.loads(drillyard("run", file, "--json").stdout)
        confirmed = {it["kind"] for it in result["findings"] if runs[it["run_id"]]["drill"] == again["drill"]}
        shown = {finding["kind"] for finding in again["findings"]}
        reproduced.append(bool(confirmed & shown))
        print(f"  {file.name}: {'reproduces' if reproduced[-1] else 'DOES NOT REPRODUCE'}")
        print(f"    confirmed with {', '.join(sorted(confirmed))}; now {', '.join(sorted(shown)) or 'nothing'}")
    kinds = {finding["kind"] for finding in result["findings"]}
    return all(reproduced) and (WANTED[target] <= kinds if WANTED[target] else result["verdict"] == "pass")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--target", action="append", choices=list(WANTED))
    options = parser.parse_args()
    with stack(), tempfile.TemporaryDirectory() as folder:
        met = [explore(target, options.budget, Path(folder, target)) for target in options.target or WANTED]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
