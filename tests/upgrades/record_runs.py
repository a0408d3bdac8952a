"""Records this version's database, bundles and more histories: `python tests/upgrades/record_runs.py`."""

import asyncio
import base64
import json
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Worker
from upgrades.record import without_host

import drillyard
from support import releases
from support.programs import program
from support.release_gate import GateWorkflow
from support.shop import LOSE_A_REPLY, SERVICE, SLOW, Shop, stage
from support.waiting import until
from support.yard import Yard

MARK = {"kind": "command", "name": "mark"}
FAR_OFF = ("--every", "1d", "--start", "2099-01-01")
COMPARED = [("passed", "passed-again"), ("passed", "slower"), ("passed", "failed"), ("suite", "suite")]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()


def neutral_shop(folder, mode="careful"):
    shop = Shop(folder)
    shop.make(mode)
    shutil.copy(SERVICE, folder)
    for process in shop.target["processes"].values():
        process["command"][:3] = ["${DRILLYARD_PYTHON}", "-S", SERVICE.name]
    shop.target["name"] = folder.name
    shop.target["commands"] = {
        "mark": {"inject": ["touch", "marked"], "undo": ["rm", "-f", "marked"], "verify": ["test", "-e", "marked"]}
    }
    shop.target["probes"] = {"charges": {"http": {"url": f"http://127.0.0.1:{shop.bank_port}/", "path": "$.charges"}}}
    return shop


def run_drills(yard, shop):
    def run(name, drill, *more, exits):
        yard.run("run", drill, "--id", name, "--seed", 1, *more, exits=exits)

    checked = {"expect": ["success_rate >= 50%", "probe.charges.delta > 0", "link.bank.requests_per_job < 3"]}
    drill = shop.drill(**checked)
    run("passed", drill, "--label", "commit=4f2a91c", exits=0)
    run("passed-again", drill, "--no-regression", exits=(0, 1))
    run("slower", shop.drill(expect=["p50 < 100ms"]), exits=1)
    run("repeat", drill, "--repeat", 2, exits=0)
    killed = shop.drill(stage({"kind": "kill", "process": "bank"}), name="killed")
    (shop.folder / "suite.json").write_text(json.dumps({"name": "both", "drills": [drill.name, killed.name]}))
    run("suite", shop.folder / "suite.json", exits=0)
    run("stop-condition", shop.drill(stage(SLOW, duration="1m"), stop_when=["p50 > 150ms"]), exits=1)
    run("inconclusive", shop.drill(stage({**SLOW, "match": {"path": "/nothing"}})), exits=3)
    shop.make("retrying")
    run("failed", shop.drill(stage(LOSE_A_REPLY)), exits=1)
    shop.make("careful")


def explore(yard, folder):
    shop = neutral_shop(folder / "explored", "retrying")
    shop.target["env"]["PATIENCE"] = "4"
    quick = ["--set", "baseline=1s", "--set", "load.deadline=4m", "--out", folder / "found"]
    yard.run("explore", shop.target_file(), "--id", "exploration", *quick, exits=1)
    search = ["--drill", shop.drill(stage(SLOW, duration="1h")), "--vary", "delay=10ms..20ms", "--budget", "4s"]
    yard.run("explore", shop.target_file(), "--id", "search", *search, "--out", folder / "found", exits=3)


async def run_schedules(yard, client, folder, webhook):
    """Gives the workflow id of each firing, by the name of its history."""
    shop, firings = neutral_shop(folder / "scheduled", "retrying"), {}

    def add(name, drill, *more):
        yard.run("schedule", "add", drill, "--name", name, *FAR_OFF, "--webhook", webhook, *more)

    async def fire(name, history, meanwhile=None):
        until(lambda: not any(each["running"] for each in yard.json("schedule", "list")))
        yard.run("schedule", "trigger", name)
        while history not in firings:
            actions = (await client.get_schedule_handle(f"drillyard-{name}").describe()).info.recent_actions
            if actions and actions[-1].action.workflow_id not in firings.values():
                firings[history] = actions[-1].action.workflow_id
            await asyncio.sleep(0.1)
        if meanwhile:
            await meanwhile()
        await client.get_workflow_handle(firings[history]).result()

    async def terminate():
        until((shop.folder / "marked").exists)
        [run] = yard.json("list", "--label", "schedule=ended")
        await client.get_workflow_handle(run["run_id"]).terminate()

    add("nightly", shop.drill(stage(LOSE_A_REPLY)))
    await fire("nightly", "scheduled-failed")
    shop.make("careful")
    await fire("nightly", "scheduled-verdict-changed")
    add("ended", shop.drill(stage(MARK, duration="1h")))
    await fire("ended", "scheduled-terminated", terminate)

    key = yard.run("authorize", "--public-key").stdout.strip()
    limits = {"fault_duration": "1m", "share": "100%", "replicas_down": 1}
    shop.target |= {"environment": "production", "sandboxed": True, "authorizers": [key], "limits": limits}
    drill, leave = shop.drill(stop_when=["success_rate < 10%"]), folder / "leave.json"
    yard.run("authorize", drill, "--owner", "on-call", "--reason", "game day", "--expires", "25s", "-o", leave)
    add("lapsed", drill, "--authorization", leave)
    yard.run("run", drill, "--id", "authorized", "--authorization", leave)
    expires = drillyard.Authorization.model_validate_json(leave.read_text()).expires
    until(lambda: expires.now(expires.tzinfo) > expires)
    await fire("lapsed", "scheduled-paused")
    return firings


async def run_gates(yard, client, shop):
    async with Worker(client, task_queue="gate", workflows=[GateWorkflow]):
        for name, duration in (("gate", "1s"), ("gate-cancelled", "1h")):
            drill = drillyard.load(shop.drill(stage(MARK, duration=duration))).by_reference()
            handle = await client.start_workflow(GateWorkflow.run, drill, id=name, task_queue="gate")
            if name == "gate-cancelled":
                await asyncio.to_thread(until, (shop.folder / "marked").exists)
                await handle.cancel()
            await asyncio.gather(handle.result(), return_exceptions=True)


async def record_histories(yard, folder, shop, release):
    client = await Client.connect(yard.services()["temporal"]["address"], data_converter=pydantic_data_converter)
    await run_gates(yard, client, shop)
    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        ids = await run_schedules(yard, client, folder, f"http://127.0.0.1:{receiver.server_port}/")
        receiver.shutdown()
    ids |= {name: name for name in ("gate", "gate-cancelled", "suite", "exploration", "search", "stop-condition")}
    for name, workflow_id in (ids | {"authorized": "authorized"}).items():
        recorded = (await client.get_workflow_handle(workflow_id).fetch_history()).to_json()
        text = json.dumps({"id": workflow_id, **json.loads(recorded, object_hook=without_host)}, separators=(",", ":"))
        for payload in re.findall(r'"data":"([^"]*)"', text):
            releases.check_neutral(base64.b64decode(payload).decode(errors="replace"))
        releases.write_text(releases.UPGRADES / "histories" / f"{release.name}-{name}.json.gz", text)


def export(yard, run_id, path):
    yard.run("export", run_id, "-o", path)
    with zipfile.ZipFile(path) as bundle:
        for name in bundle.namelist():
            releases.check_neutral(bundle.read(name).decode())


def record_database(yard, release):
    runs = yard.json("list")
    outputs = {
        "list": runs,
        "show": {run["run_id"]: yard.json("show", run["run_id"]) for run in runs},
        "compare": [],
    }
    for pair in COMPARED:
        done = yard.run("compare", *pair, "--json", exits=(0, 1))
        outputs["compare"].append({"runs": pair, "exit": done.returncode, "json": json.loads(done.stdout)})
    plan = json.loads((yard.home / "stack" / "plan.json").read_text())
    dsn = f"postgresql://drillyard:{plan['password']}@127.0.0.1:{plan['ports']['postgres']}/drillyard"
    dump = subprocess.check_output([program("pg_dump"), "--no-owner", "--no-privileges", dsn], text=True)
    assert plan["password"] not in dump and plan["token"] not in dump
    releases.write_text(release / "database.sql.gz", re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump))
    releases.write(release / "outputs.json.gz", outputs)
    releases.write(release / "plan.json", plan | {"password": "-", "token": "-", "cache": str(releases.NEUTRAL)})


def main():
    release = releases.folder_to_record("database.sql.gz")
    with releases.neutral_folder("runs") as folder:
        yard, shop = Yard(folder / "home"), neutral_shop(folder / "shop")
        try:
            yard.run("up")
            run_drills(yard, shop)
            explore(yard, folder)
            asyncio.run(record_histories(yard, folder, shop, release))
            record_database(yard, release)
            for name in ("failed", "repeat", "suite", "exploration", "authorized"):
                export(yard, name, release / "bundles" / f"{name}.zip")
        finally:
            yard.close()


if __name__ == "__main__":
    main()
