"""The handoff case study: which policy earns the gain, and whether aggressive retries hurt a mesh of three agents.

Each variant starts from the naive profile and switches on only what it names. A run takes four to six minutes.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from mesh_runs import NAIVE, Log, on_stacks, run

from drillyard.targets.procurement.settings import POLICIES, Timings

VARIANTS = {
    "naive": [],
    "async-checkpoints": ["async_checkpoints"],
    "hedging": ["hedging"],
    "retry-budget": ["retry_budget"],
    "shrinking-deadlines": ["shrinking_deadlines"],
    "idempotency-keys": ["idempotency_keys"],
    "hedged-budget": ["hedging", "retry_budget"],
    "as-published": ["async_checkpoints", "hedging", "retry_budget"],
    "hardened": POLICIES,
    # Hedges with no budget are the aggressive retries of the opposite claim.
    "3-agents": [],
    "3-agents-aggressive": ["hedging"],
    "3-agents-budgeted": ["hedging", "retry_budget"],
}


def measure(variant, scale, seconds):
    settings = {"time_scale": scale, **dict.fromkeys(VARIANTS[variant], True)}
    faults = f'{{kind: latency, link: bus, delay: {200 * scale:g}ms, match: {{subject: "mesh.*"}}}}'
    if variant.startswith("3-agents"):
        # It has one planner, so none is killed. That one gets what each of the two survivors gets with 24 agents.
        settings["agents"], rate = 3, 0.625
    else:
        faults, rate = faults + ", {kind: kill, process: planner}", 1.25
    overrides = [
        f"load={{rate: {rate / scale:g}/s, deadline: {Timings.cutoff * scale:g}s}}",
        f"stages=[{{name: fault, duration: {seconds * scale:g}s, faults: [{faults}]}}]",
        f"baseline={20 * scale:g}s",
        f"window={15 * scale:g}s",
        # The figures are of the stage's jobs, which have all ended by then.
        f"recover_within={Timings.cutoff * scale:g}s",
    ]
    psutil.cpu_percent()
    result = run("timeouts/handoff", NAIVE, settings, overrides)
    # Near 1, the run has measured the machine.
    return {**result, "busy": psutil.cpu_percent() / 100}


def figures(result):
    stage = result["stages"][0] if result["stages"] else {"metrics": {}}
    return {
        "handoff p95 (s)": stage["metrics"].get("step.handoff.p95"),
        "order p95 (s)": stage.get("p95"),
        "timeouts": stage.get("timeout_rate"),
        "success": stage.get("success_rate"),
        "retries": stage["metrics"].get("probe.retries.delta"),
        "tokens": stage["metrics"].get("probe.tokens.delta"),
        "machine busy": result["busy"],
    }


def spread(values):
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return f"{known[0]:.5g}" if known else "none"
    return f"{median(known):.5g} ({min(known):.5g} to {max(known):.5g})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=f"default: all of {', '.join(VARIANTS)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--time-scale", type=float, default=1, help="shrinks the mesh's timings, the load and the fault"
    )
    parser.add_argument("--seconds", type=float, default=180, help="how long the fault lasts, at full scale")
    parser.add_argument("--stacks", type=int, default=1, help="how many runs go on side by side")
    parser.add_argument("--log", type=Path, help="keep results here, and skip those that it already holds")
    options = parser.parse_args()
    if unknown := set(options.variants) - set(VARIANTS):
        parser.error(f"no such variant: {', '.join(sorted(unknown))}")

    log, table = Log(options.log), {variant: [] for variant in options.variants or VARIANTS}

    def run_once(variant, number):
        name = f"{variant} scale {options.time_scale:g} for {options.seconds:g} s, run {number}"
        result = log.once(name, partial(measure, variant, options.time_scale, options.seconds))
        table[variant].append(row := figures(result))
        shown = ", ".join(f"{label} {spread([value])}" for label, value in row.items())
        print(f"{name}: {result['verdict']}, {shown}", flush=True)

    numbers = range(1, options.runs + 1)
    on_stacks(options.stacks, [partial(run_once, variant, number) for number in numbers for variant in table])

    labels = list(next(iter(table.values()))[0])
    print(
        f"\nMedian (least to most) of {options.runs}\n\n| variant | {' | '.join(labels)} |\n|---|{'---|' * len(labels)}"
    )
    for variant, rows in table.items():
        print(f"| {variant} | {' | '.join(spread([row[label] for row in rows]) for label in labels)} |")


if __name__ == "__main__":
    main()
