"""What `explore` finds in the reference mesh, how fast, and whether each drill that it writes reproduces its finding.

python benchmarks/exploring.py [--budget 10m] [--target procurement-naive] [--before PATH]

With --before, the `drillyard` of an earlier release explores the hardened mesh for as long as this one took.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from mesh_runs import HARDENED, NAIVE, drillyard, stack

WANTED = {NAIVE: {"duplicate", "partial"}, HARDENED: set()}


def decided(result):
    return sum(case["outcome"] in ("held", "failed") for case in result["coverage"])


def explore(target: str, budget: str, folder: Path) -> tuple[bool, float, int]:
    """Whether it met its goals, its seconds, and the cases that it decided."""
    began = time.monotonic()
    done = drillyard("explore", target, "--budget", budget, "--out", folder, "--json")
    if not done.stdout.strip():
        sys.exit(done.stderr)
    result, took = json.loads(done.stdout), time.monotonic() - began
    print(f"{target}: {result['verdict']} after {took:.0f} s, {len(result['runs'])} drills and {result['jobs']} jobs")
    print("  cases:", dict(Counter(case["outcome"] for case in result["coverage"])), flush=True)
    runs = {run["run_id"]: run for run in result["runs"]}
    for finding in result["findings"]:
        after = datetime.fromisoformat(runs[finding["run_id"]]["ended"]) - datetime.fromisoformat(result["started"])
        print(f"  {finding['kind']}, confirmed after {after.total_seconds():.0f} s: {finding['text']}")
    for text in [*result["doubts"], *result["not_checked"]]:
        print(f"  {text}")
    reproduced = []
    for file in sorted(folder.glob("*.yaml")):
        again = json.loads(drillyard("run", file, "--json").stdout)
        confirmed = {it["kind"] for it in result["findings"] if runs[it["run_id"]]["drill"] == again["drill"]}
        shown = {finding["kind"] for finding in again["findings"]}
        reproduced.append(bool(confirmed & shown))
        print(f"  {file.name}: {'reproduces' if reproduced[-1] else 'DOES NOT REPRODUCE'}", flush=True)
    kinds, share = {finding["kind"] for finding in result["findings"]}, decided(result) / len(result["coverage"])
    met = WANTED[target] <= kinds and share >= 0.9 if WANTED[target] else result["verdict"] == "pass" and took <= 300
    return all(reproduced) and met, took, decided(result)


def compare(before: Path, took: float, cases: int, folder: Path) -> None:
    folder.chmod(0o711)  # PostgreSQL runs as another user when this is root.
    how = {"env": os.environ | {"DRILLYARD_HOME": str(folder / "home")}, "capture_output": True, "cwd": folder}
    subprocess.run([before, "up"], check=True, **how)
    try:
        began = time.monotonic()
        done = subprocess.run([before, "explore", HARDENED, "--budget", f"{took:.0f}s", "--json"], **how)
        theirs = decided(json.loads(done.stdout)) / (time.monotonic() - began) * 60
    finally:
        subprocess.run([before, "down"], **how)
    print(f"cases a minute: {cases / took * 60:.1f}, and {theirs:.1f} before; ratio {cases / took * 60 / theirs:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--target", action="append", choices=list(WANTED))
    parser.add_argument("--before", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with stack():
            found = {it: explore(it, options.budget, Path(folder, it)) for it in options.target or WANTED}
        if options.before and HARDENED in found:
            compare(options.before, *found[HARDENED][1:], Path(folder))
    sys.exit(0 if all(met for met, _, _ in found.values()) else 1)


if __name__ == "__main__":
    main()
