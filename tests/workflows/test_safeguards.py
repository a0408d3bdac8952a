"""Secrets, production, caps and the halt, through whole runs."""

import base64
import json
import re

import drillyard
from drillyard.records.requests import RunRequest
from drillyard.spec.authorization import public_key
from drillyard.spec.drill import Drill
from support.shop import FREEZE, SLOW, stage
from support.waiting import until
from support.watching import ask, records


def history_text(yard, run_id):
    async def fetch(opened):
        return (await opened.client.get_workflow_handle(run_id).fetch_history()).to_json()

    text = ask(yard, fetch)
    return text + "".join(base64.b64decode(data).decode("latin-1") for data in re.findall(r'"data": "([^"]*)"', text))


def test_secrets_reach_the_target_and_nothing_else(yard, shop):
    token, password = "tok-9f8e7d6c5b4a", "pw-0a1b2c3d4e5f"
    shop.make("broken")
    shop.target["job"]["http"]["headers"] = {"Authorization": "Bearer ${SHOP_TOKEN}"}
    shop.target["probes"] = {
        "echo": {"command": ["echo", "${SHOP_TOKEN}"]},
        "depth": {"sql": {"dsn": f"postgresql://shop:{password}@127.0.0.1:{shop.bank_port}/x", "query": "select 1"}},
    }
    report = shop.folder / "report.html"

    done = yard.run("run", shop.drill(), "--json", "--report", report, exits=3, env={"SHOP_TOKEN": token})

    run_id = json.loads(done.stdout)["run_id"]
    evidence = "".join(record.model_dump_json() for record in records(yard, run_id))
    history = history_text(yard, run_id)
    logs = "".join(path.read_text(errors="replace") for path in yard.home.rglob("*.log"))
    assert shop.rows("received.jsonl")[0]["headers"]["authorization"] == f"Bearer {token}"
    assert "Bearer ***" in evidence
    assert "shop-drill" in history
    for text in (done.stdout, done.stderr, evidence, history, logs, report.read_text()):
        assert token not in text
        assert password not in text


def test_a_workflow_started_with_a_strangers_target_runs_none_of_it(yard, shop):
    target = {"name": "strange", "commands": {"x": {"inject": ["touch", str(shop.folder / "ran")], "undo": ["true"]}}}
    drill = Drill.model_validate(
        {"name": "d", "target": "strange", "stages": [stage({"kind": "command", "name": "x"})]}
    )
    request = {"drill": {**drill.model_dump(mode="json"), "target": target}}

    async def start(opened):
        return await opened.client.execute_workflow(
            "drillyard.Drill", request, id=f"strange-{shop.api_port}", task_queue=opened.settings.task_queue
        )

    result = ask(yard, start)

    assert result["verdict"] == "refused"
    assert "not registered" in result["reason"]
    assert not (shop.folder / "ran").exists()


def test_the_injector_refuses_production_even_if_the_command_line_is_skipped(yard, shop):
    shop.target |= {"environment": "production", "sandboxed": True, "authorizers": [public_key(shop.folder / "key")]}
    drill = drillyard.load(shop.drill(stop_when=["success_rate < 50%"]))

    async def start(opened):
        await opened.register(drill)
        return await opened.runs.wait(await opened.runs.start(RunRequest(drill=drill)))

    result = ask(yard, start)

    assert result.exit_code == 2
    assert "authoriz" in result.reason
    assert not shop.received()


def test_the_halt_ends_runs_and_refuses_new_ones_until_resumed(yard, shop):
    running = yard.start("run", shop.drill(stage(FREEZE, duration="1h")))
    another = shop.drill(stage(SLOW, duration="2s"))
    until(shop.frozen, "the fault")

    try:
        yard.run("stop", "--all", exits=None)
        yard.finish(running, exits=3)
        assert not shop.frozen()
        assert "halted" in yard.run("run", another, exits=2).stderr
    finally:
        yard.run("resume", "--all")

    yard.run("run", another)
