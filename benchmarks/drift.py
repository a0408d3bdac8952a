"""How often a check against the baseline, and one against a control group, errs while the machine's speed drifts.

python benchmarks/drift.py [--trials N] [--jobs N]

The real judge decides `p50 <= X * 1.2` on simulated runs. Between the start of the baseline and the end of the stage,
every job's time grows or shrinks by half. The fault slows its jobs by just less, or just more, than the check allows.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from drillyard.spec.control_groups import is_treated
from support.scripts import SLOW, Script

LIMIT, STATED_ERROR = 1.2, 0.05


def outcome(seed, jobs, against, slowing, drift):
    halves = against == "control"
    fault = SLOW | {"delay": "1ms"} | ({"jobs": "50%"} if halves else {})
    checks = {"expect": [f"p50 <= {against} * {LIMIT}"], "steady_state": ["success_rate >= 50%"]}
    script = Script(stages=[{"name": "s", "faults": [fault]}], **checks)
    times = np.random.default_rng(seed).lognormal(np.log(0.02), 0.3, 2 * jobs) * np.linspace(1, drift, 2 * jobs)
    index = np.arange(jobs, 2 * jobs)
    times[index[is_treated(index, 0.5, 1)] if halves else index] *= slowing
    script.baseline(jobs, latency=lambda place: float(times[place]))
    script.stage(jobs, latency=lambda place: float(times[jobs + place]))
    return script.close().checks[0].outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=200, help="in each phase")
    options, errors = parser.parse_args(), Counter()
    for what, slowing, drift, counted in (
        ("false fail, machine slows", LIMIT * 0.999, 1.5, "fail"),
        ("false pass, machine speeds up", LIMIT * 1.001, 0.5, "pass"),
        ("a harmless fault passes, machine slows", 1, 1.5, "pass"),
        ("a fault that slows by half fails, machine speeds up", 1.5, 0.5, "fail"),
    ):
        for against in ("baseline", "control"):
            found = [outcome(seed, options.jobs, against, slowing, drift) for seed in range(options.trials)]
            share = found.count(counted) / options.trials
            errors[against] = max(errors[against], share * what.startswith("false"))
            print(f"{what}, against the {against}: {share:.1%}", flush=True)
    return int(not errors["control"] <= STATED_ERROR < errors["baseline"])


if __name__ == "__main__":
    sys.exit(main())
