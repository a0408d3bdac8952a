"""What a drill costs at 12, 24 and 50 agents, as ratios to the smallest mesh. None may grow faster than the agents."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
from mesh_runs import HARDENED, run, services, stack

BASELINE, STAGE = 4, 8
OVERRIDES = [
    "load.rate=2/s",
    f"baseline={BASELINE}s",
    "expect=[]",
    f"stages=[{{name: slow, duration: {STAGE}s, faults: [{{kind: latency, link: bus, delay: 20ms}}]}}]",
]


def megabytes(processes):
    total = 0
    for process in processes:
        try:
            total += process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total / 1e6


def is_mesh(process):
    try:
        return "drillyard.targets.procurement" in process.cmdline()
    except psutil.NoSuchProcess:
        return False


def measure(agents):
    """The first run starts the mesh. The second finds it up, and so shows the cost of the drill alone."""
    pids = services()
    own = [psutil.Process(pids[name]) for name in ("worker", "injector")]
    cold = run("demo", HARDENED, {"agents": agents}, OVERRIDES)
    cpu = -sum(sum(process.cpu_times()[:2]) for process in own)
    peak = mesh_peak = 0
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, "demo", HARDENED, {"agents": agents}, OVERRIDES)
        while wait([running], timeout=1).not_done:
            peak = max(peak, megabytes(own))
            mesh_peak = max(mesh_peak, megabytes(filter(is_mesh, own[1].children(recursive=True))))
    cpu += sum(sum(process.cpu_times()[:2]) for process in own)
    warm = running.result()
    for result in (cold, warm):
        if result["verdict"] != "pass":
            sys.exit(f"at {agents} agents the drill did not pass: {result['reason']}")
    return {
        "beyond the phases, cold (s)": cold["seconds"] - BASELINE - STAGE,
        "beyond the phases, warm (s)": warm["seconds"] - BASELINE - STAGE,
        "worker and injector CPU (s)": cpu,
        "worker and injector (MB)": peak,
        "mesh, sum of RSS (MB)": mesh_peak,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", type=int, default=[12, 24, 50])
    sizes = sorted(parser.parse_args().agents)
    first, holds = None, True
    for agents in sizes:
        with stack():
            costs = measure(agents)
        first = first or costs
        print(f"{agents} agents ({agents / sizes[0]:.2f}x)")
        for label, cost in costs.items():
            holds &= cost / first[label] <= agents / sizes[0]
            print(f"  {label:30} {cost:8.1f}  {cost / first[label]:.2f}x", flush=True)
    print("No cost grew faster than the agents." if holds else "A cost grew faster than the agents.")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
