"""Runs the built-in drills on both profiles of the mesh, and checks each verdict against what its file foretells.

The naive profile must fail with the finding on the file's `# Naive:` line, and the hardened one must pass. With
--ablate, the hardened profile is also run without the policy on the `# Defence:` line, and must then fail the same way.
"""

import argparse
import re
import sys
from collections import Counter
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from mesh_runs import HARDENED, NAIVE, Log, run, stack

from drillyard.loading.files import load
from drillyard.targets.procurement.catalog import DRILLS


def foretold(drill, label):
    line = re.search(rf"^# {label}: (.+)$", (DRILLS / f"{drill}.yaml").read_text(), re.MULTILINE)
    return line and line[1]


def grade(result, finding):
    """`finding` is a kind and perhaps the start of a subject, or None where a pass is due."""
    if result["cleanup"] != "confirmed":
        return "WRONG"
    if result["verdict"] == "inconclusive":
        return "inconclusive"
    if finding is None:
        return "right" if result["verdict"] == "pass" else "WRONG"
    kind, _, subject = finding.partition(" ")
    found = any(each["kind"] == kind and each["subject"].startswith(subject) for each in result["findings"])
    return "right" if found else "WRONG"


def cases(drills, profiles):
    """One profile after the other, so that a mesh that is still up is used again."""
    for profile in profiles:
        for drill in drills:
            if profile == "hardened":
                yield drill, profile, HARDENED, {}, None
            elif profile == "naive":
                yield drill, profile, NAIVE, {}, foretold(drill, "Naive")
            elif defence := foretold(drill, "Defence"):
                yield drill, f"no {defence}", HARDENED, {defence: False}, foretold(drill, "Naive")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drills", nargs="*", help="globs such as 'matrix/*', or demo; default: the three suites")
    parser.add_argument("--runs", type=int, default=3, help="runs on each profile")
    parser.add_argument("--profile", action="append", choices=["hardened", "naive", "ablated"], help="only this one")
    parser.add_argument("--ablate", action="store_true", help="also one run without each matrix drill's defence")
    parser.add_argument("--log", type=Path, help="keep results here, and skip those that it already holds")
    options = parser.parse_args()

    library = [drill.name for suite in ("matrix", "experiments", "timeouts") for drill in load(suite).drills]
    chosen = [name for name in ["demo", *library] if any(fnmatch(name, pattern) for pattern in options.drills)]
    if options.drills and not chosen:
        parser.error(f"no drill matches; there are: demo, {', '.join(library)}")
    profiles = options.profile or ["hardened", "naive", *(["ablated"] if options.ablate else [])]

    log, grades, seconds = Log(options.log), Counter(), Counter()
    with stack():
        for number in range(1, options.runs + 1):
            due = [profile for profile in profiles if number == 1 or profile != "ablated"]
            for drill, label, target, settings, finding in cases(chosen or library, due):
                result = log.once(f"{drill} {label} {number}", partial(run, drill, target, settings))
                mark = grade(result, finding)
                grades[mark] += 1
                if not settings:
                    seconds[drill.partition("/")[0], label] += result["seconds"] / options.runs
                print(
                    f"{drill:32} {label:22} run {number}  {result['verdict']:12} {mark:12} {result['seconds']:3.0f} s  "
                    f"{result['run_id']}  {result['reason']}",
                    flush=True,
                )
    for (group, label), took in seconds.items():
        print(f"{group} on {label}: {took:.0f} s a round")
    print(f"{grades.total()} runs:", ", ".join(f"{grades[mark]} {mark}" for mark in ("right", "WRONG", "inconclusive")))
    return int(grades["WRONG"] > 0 or grades["inconclusive"] > 0.05 * grades.total())


if __name__ == "__main__":
    sys.exit(main())
