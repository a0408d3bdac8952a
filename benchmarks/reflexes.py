"""How fast faults end and runs go on, and what a drill costs, each timed from outside."""

import argparse
import signal
import statistics
import subprocess
import sys
import time
import uuid

import numpy as np
from rig import PAUSE, rig, seconds_until, signal_all

from support.shop import SLOW, stage
from support.watching import records


def hold(place, **fields):
    run_id = uuid.uuid4().hex
    command = place.yard.start("run", place.shop.drill(stage(PAUSE, duration="1h"), **fields), "--id", run_id)
    seconds_until(place.paused)
    return run_id, command


def orphaned(place, injector_blow=None):
    run_id, command = hold(place)
    time.sleep(1)
    command.kill()
    # The supervisor goes first, or it would bring the others back.
    for name in ("supervisor", "worker", "temporal", "postgres"):
        place.send(name, signal.SIGKILL)
    if injector_blow:
        place.send("injector", injector_blow)
    took = seconds_until(lambda: not place.paused())
    place.yard.run("up")
    place.yard.run("stop", run_id, exits=None)
    return took


def breach(place):
    """From the shop's first refusal of an order to the bystander running again."""
    _, command = hold(place, stop_when=["success_rate < 100%"], recover_within="5s")
    time.sleep(0.3)
    place.shop.make("broken")
    broken = time.time()
    seconds_until(lambda: not place.paused())
    lifted = time.time()
    place.shop.make("careful")
    place.yard.finish(command, exits=1)
    # An order that arrived just before may have been the first refused, so the earliest candidate counts.
    return lifted - min(row["at"] for row in place.shop.rows("received.jsonl") if row["at"] > broken - 0.002)


def resumption(place):
    """From the kill, so with the new worker's start-up, to the run's next step."""
    run_id, command = hold(place)
    signal_all([place.pid("worker")], signal.SIGKILL)
    killed = time.time()
    seconds_until(lambda: not place.paused())
    seconds_until(place.paused)
    place.yard.run("stop", run_id, exits=None)
    place.yard.finish(command, exits=None)
    return next(each.at for each in records(place.yard, run_id) if each.kind == "rolled_back") - killed


def overhead(place):
    """The whole command, less baseline, stage, recovery with its window, and settling."""
    began = time.monotonic()
    result = place.yard.json("run", place.shop.drill(stage(SLOW, duration="2s")))
    return time.monotonic() - began - (1 + 2 + result["stages"][0]["recovery_time"] + 1 + 0.5)


def delay(place):
    result = place.yard.json("run", place.shop.drill(stage(SLOW, duration="3s"), baseline="3s"))
    return result["stages"][0]["p50"] - result["baseline"]["p50"]


def help_text(_place):
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "drillyard", "--help"], capture_output=True, check=True)
    return time.monotonic() - began


MEASURES = {
    "help": ("drillyard --help", help_text, 10),
    "overhead": ("a one-stage drill, beyond its phases", overhead, 8),
    "delay": ("p50 moved by a 200 ms latency fault", delay, 3),
    "breach": ("stop condition breached to fault lifted", breach, 20),
    "resume": ("worker killed to the run going on", resumption, 3),
    "lease": ("all but the injector dead to fault gone", orphaned, 3),
    "killed": ("injector killed too", lambda place: orphaned(place, signal.SIGKILL), 3),
    "frozen": ("injector frozen too", lambda place: orphaned(place, signal.SIGSTOP), 3),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    chosen = parser.parse_args().only
    with rig() as place:
        place.up()
        for title, measure, times in (MEASURES[name] for name in chosen):
            took = [measure(place) for _ in range(times)]
            spread = f"median {statistics.median(took):.3f}, p95 {np.percentile(took, 95):.3f}, worst {max(took):.3f}"
            print(f"{title}: {spread} s (n={times})", flush=True)


if __name__ == "__main__":
    main()
