"""Upgrades a whole home while it is in use: `python benchmarks/upgrade.py --old PATH --new PATH`.

Each PATH is a `drillyard` command. The old one makes a home with finished runs, bundles, a schedule and a drill in
flight. The new one then takes over the stack, or works beside it. Exits 1 if a check fails.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

SERVICE = Path(__file__).parents[1] / "tests" / "support" / "shop_service.py"
SLOW = {"kind": "latency", "link": "bank", "delay": "100ms"}
LOSE_A_REPLY = {"kind": "drop_reply", "link": "bank", "max_hits": 1}
HELD = [SLOW, {"kind": "pause", "process": "bystander"}, {"kind": "command", "name": "mark"}]


class Failed(Exception):
    pass


class Command:
    def __init__(self, program, home):
        self._program = program
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "DRILLYARD_"))}
        own = {"DRILLYARD_HOME": str(home), "DRILLYARD_CACHE": os.environ.get("DRILLYARD_CACHE", "")}
        self._env = kept | own | {"TEMPORAL_CONFIG_FILE": os.devnull}

    def run(self, *args, exits=(0,)):
        command = [self._program, *map(str, args)]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=300)
        if done.returncode not in exits or "Traceback" in done.stderr:
            raise Failed(f"{' '.join(command)} exited {done.returncode}\n{done.stderr}{done.stdout}")
        return done.stdout

    def json(self, *args, exits=(0,)):
        return json.loads(self.run(*args, "--json", exits=exits))

    def pids(self):
        return {service["name"]: service["pid"] for service in self.json("ps")["services"]}


def check(holds, what):
    if not holds:
        raise Failed(f"not true: {what}")
    print(f"  ok  {what}", flush=True)


def until(condition, what, within=120):
    deadline = time.monotonic() + within
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Failed(f"waited {within} s for {what}")
        time.sleep(0.2)
    return value


def write_shop(folder, mode):
    folder.mkdir()
    (folder / "mode").write_text(mode)
    (folder / "ledger.jsonl").touch()
    ports = {name: f"${{DRILLYARD_PORT_{name.upper()}}}" for name in ("api", "bank", "link")}
    local = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    services = {
        role: {"command": [sys.executable, "-S", str(SERVICE), role, ports[role]], "ready": local[role]}
        for role in ("bank", "api")
    }
    mark = {"inject": ["touch", "marked"], "undo": ["rm", "-f", "marked"], "verify": ["test", "-e", "marked"]}
    target = {
        "name": folder.name,
        "env": {"BANK": ports["link"], "PATIENCE": "3"},
        "links": {"bank": {"protocol": "http", "listen": local["link"], "upstream": local["bank"]}},
        "processes": services | {"bystander": {"pidfile": "bystander.pid"}},
        "commands": {"mark": mark},
        "job": {"http": {"url": f"http://{local['api']}/orders", "json": {"order": "{job_id}"}}},
        "effects": {"charge": {"file": "ledger.jsonl", "job_id": "order"}},
        "settle": "500ms",
    }
    (folder / "target.json").write_text(json.dumps(target))
    return folder


def write_drill(shop, name, faults, duration="1s"):
    drill = {"name": name, "target": "target.json", "load": {"rate": "20/s"}, "baseline": "1s", "window": "1s"}
    path = shop / f"{name}.json"
    path.write_text(json.dumps(drill | {"stages": [{"name": name, "duration": duration, "faults": faults}]}))
    return path


def take_over(old, new):
    """The supervisor goes first, or it would start the old worker again. The old injector stays."""
    before = old.pids()
    for name in ("supervisor", "worker"):
        os.kill(before[name], signal.SIGKILL)
    until(lambda: not {"supervisor", "worker"} & new.pids().keys(), "the old worker to end")
    new.run("up")
    after = new.pids()
    check(after["worker"] != before["worker"], f"a new worker runs: {psutil.Process(after['worker']).cmdline()[0]}")
    check(after["injector"] == before["injector"], "the old injector still runs")


def upgrade(folder, old, new, way, bystander):
    shop, scheduled = write_shop(folder / "shop", "careful"), write_shop(folder / "scheduled", "careful")
    careless = write_shop(folder / "careless", "retrying")
    for each in (shop, scheduled, careless):
        (each / "bystander.pid").write_text(str(bystander.pid))
    slow = write_drill(shop, "slow", [SLOW])

    def faults():
        return [bystander.status() == psutil.STATUS_STOPPED, (shop / "marked").exists()]

    def scheduled_runs(command, *filters):
        return {run["run_id"] for run in command.json("list", "--label", "schedule=often", *filters)}

    old.run("up")
    finished = {
        "passed": old.json("run", slow, "--id", "passed"),
        "failed": old.json("run", write_drill(careless, "lost-reply", [LOSE_A_REPLY]), "--id", "failed", exits=(1,)),
    }
    for name in finished:
        old.run("export", name, "-o", folder / f"{name}.zip")
    old.run("schedule", "add", write_drill(scheduled, "often", [SLOW]), "--name", "often", "--every", "10s")
    until(lambda: scheduled_runs(old), "the schedule to fire")
    old.run("run", write_drill(shop, "held", HELD, "20s"), "--id", "in-flight", "--detach")
    until(lambda: all(faults()), "the faults")
    stack = old.pids()

    if way == "take-over":
        take_over(old, new)
    check(new.json("show", "in-flight")["status"] == "running", "the drill is still in flight")
    fired = scheduled_runs(new)
    check({*finished, "in-flight"} <= {run["run_id"] for run in new.json("list")}, "the old runs are listed")
    for name, result in finished.items():
        shown, kept = new.json("show", name), ("verdict", "cleanup", "evidence_head")
        check(all(shown[key] == result[key] for key in kept), f"run {name} shows its verdict, {result['verdict']}")
        check(
            new.json("verify", folder / f"{name}.zip", "--head", result["evidence_head"])["ok"], "its bundle verifies"
        )

    # A generator that is killed leaves a gap in the evidence, which may make the run inconclusive.
    result = new.json("watch", "in-flight", exits=(0, 3) if way == "take-over" else (0,))
    [stage] = result["stages"]
    check(result["status"] == "finished", f"the drill ends: {result['verdict']}, in {stage['attempts']} attempt(s)")
    check(all(fault["hits"] for fault in stage["faults"]) and stage["recovery_time"] is not None, "it ran in full")
    check(result["cleanup"] == "confirmed" and not any(faults()), "no fault is left")
    new.run("export", "in-flight", "-o", folder / "in-flight.zip")
    check(new.json("verify", folder / "in-flight.zip")["ok"], "its bundle verifies")

    check([each["name"] for each in new.json("schedule", "list")] == ["often"], "the schedule is listed")
    check(until(lambda: scheduled_runs(new, "--verdict", "pass") - fired, "a scheduled run"), "it fires, and passes")
    new.run("schedule", "remove", "often")
    check(new.json("run", slow, "--id", "after")["verdict"] == "pass", "a new run passes")
    check(not new.json("compare", "passed", "after", exits=(0, 1))["not_comparable"], "it compares with an old one")
    if way == "beside":
        check(new.pids() == stack, "the old stack ran throughout")
    new.run("down")
    check(
        not new.pids() and not list(folder.glob("home/stack/injector/journal/*")), "the stack stops, with no undo owed"
    )


def try_upgrade(options, way):
    print(way, flush=True)
    folder = Path(tempfile.mkdtemp(prefix="drillyard-upgrade-"))
    old, new = Command(options.old, folder / "home"), Command(options.new, folder / "home")
    with subprocess.Popen(["sleep", "3600"], start_new_session=True) as bystander:
        try:
            upgrade(folder, old, new, way, psutil.Process(bystander.pid))
        except (Failed, subprocess.TimeoutExpired) as failure:
            print(f"  FAILED  {failure}\n  The logs are in {folder / 'home' / 'logs'}")
            return False
        finally:
            try:
                old.run("down", exits=range(5))
            finally:
                bystander.kill()
    shutil.rmtree(folder)
    return True


def main():
    ways = ["take-over", "beside"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", required=True, metavar="PATH")
    parser.add_argument("--new", required=True, metavar="PATH")
    parser.add_argument("--way", choices=ways, help="by default, both")
    options = parser.parse_args()
    results = [try_upgrade(options, way) for way in ([options.way] if options.way else ways)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
