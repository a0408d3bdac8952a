"""examples/release, run as its own project, whose `workflows` and `activities` are not Drillyard's."""

import asyncio
import json
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from temporalio import workflow
from temporalio.worker import Worker

import drillyard
from drillyard.loading.files import load_target
from drillyard.spec.registry import Registry
from drillyard.stack.connections import connect_temporal
from drillyard.workflows import run_drill
from support.programs import program
from support.shop import FREEZE, LOSE_A_REPLY, stage
from support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "release"


@pytest.fixture
def release(yard, plan, shop, tmp_path):
    version, folder, started = uuid.uuid4().hex[:8], tmp_path / "environments", []
    folder.mkdir()
    for environment in ("staging", "production"):
        (folder / environment).write_text("old")

    def start(drill, *args, env=(), stderr=None):
        Registry(yard.home / "targets").put(load_target(shop.target_file()), {})
        options = ["--drill", drill, "--environments", folder, "--task-queue", f"releases-{version}", *args]
        process = subprocess.Popen(
            [sys.executable, EXAMPLE / "release.py", version, *options],
            env={**yard.env, "TEMPORAL_ADDRESS": plan.address("temporal"), **dict(env)},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        started.append(process)
        return process

    def deployed():
        return (folder / "staging").read_text(), (folder / "production").read_text()

    def runs():
        return yard.json("list", "--label", f"version={version}")

    yield SimpleNamespace(version=version, start=start, deployed=deployed, runs=runs)
    for process in started:
        process.kill()
        process.communicate()


def test_a_failed_drill_blocks_the_release(release, shop):
    shop.make("retrying")
    printed, _ = release.start(shop.drill(stage(LOSE_A_REPLY))).communicate(timeout=200)
    assert f"{release.version} is blocked" in printed
    assert release.deployed() == ("old", "old")
    [run] = release.runs()
    assert run["effects"]["duplicates"]


async def test_a_suite_hosted_in_the_teams_worker_promotes_it(release, shop, yard, client):
    suite = shop.folder / "suite.json"
    suite.write_text(json.dumps({"name": "gate", "drills": [shop.drill().name]}))
    settings = yard.json("env")
    printed, _ = release.start(suite, "--host-drills", env=settings).communicate(timeout=200)
    assert f"{release.version} is promoted" in printed
    assert release.deployed() == (release.version, release.version)
    [run] = release.runs()
    drill = await client.get_workflow_handle(run["runs"][0]["run_id"]).describe()
    assert drill.task_queue == f"releases-{release.version}"


def test_a_worker_with_the_plugin_and_no_settings_does_not_start(release, shop):
    _, said = release.start(shop.drill(), "--host-drills", stderr=subprocess.PIPE).communicate(timeout=200)
    assert "DRILLYARD_DATABASE_URL, DRILLYARD_INJECTOR_ADDRESS, DRILLYARD_INJECTOR_TOKEN" in said
    assert release.deployed() == ("old", "old")


@workflow.defn(sandboxed=False)
class GateOnAnEmptyQueue:
    @workflow.run
    async def run(self, drill: drillyard.Drill) -> None:
        await run_drill(drill, task_queue="nobody-polls")


async def test_run_drill_says_that_no_worker_polls_its_queue(plan, shop, caplog):
    client, name = await connect_temporal({"target_host": plan.address("temporal")}), uuid.uuid4().hex
    async with Worker(client, task_queue=name, workflows=[GateOnAnEmptyQueue], debug_mode=True):
        gate = await client.start_workflow(GateOnAnEmptyQueue, drillyard.load(shop.drill()), id=name, task_queue=name)
        await asyncio.to_thread(until, lambda: "no Drillyard worker answers on task queue nobody-polls" in caplog.text)
        await gate.terminate()


def test_commands_work_as_before_with_the_settings_of_env_and_logs_shows_a_targets_output(yard, shop):
    shop.target["processes"]["hello"] = {"command": ["sh", "-c", "echo hello there; exec sleep 999"]}
    script = f'eval "$({sys.executable} -m drillyard env)" && exec {sys.executable} -m drillyard run "$0"'
    done = subprocess.run(["sh", "-c", script, shop.drill()], env=yard.env, capture_output=True, text=True)
    assert done.returncode == 0 and "Using the local stack" in done.stderr, done.stderr
    assert yard.run("logs", f"{shop.target['name']}/hello").stdout.endswith("hello there\n")
    assert "polling task queue drillyard" in yard.run("logs", "worker", "-n", 100_000).stdout
    assert "did you mean 'worker'" in yard.run("logs", "wroker", exits=2).stderr


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
async def test_ending_the_parent_leaves_no_fault(release, shop, client, ending):
    process = release.start(shop.drill(stage(FREEZE, duration="1h")))
    until(shop.frozen, "the fault")
    await getattr(client.get_workflow_handle(f"release-{release.version}"), ending)()
    assert "abandoned" in process.communicate(timeout=200)[0]
    if ending == "cancel":
        assert not shop.frozen()
        assert release.deployed() == ("old", "old")
    [run] = until(lambda: [run for run in release.runs() if run["status"] != "running"], "the run's end")
    assert not shop.frozen()
    assert (run["status"], run["cleanup"]) == ("stopped", "confirmed")


async def test_another_sdk_starts_a_drill_by_name_with_plain_json(yard, shop, client):
    drill = json.loads(shop.drill().read_text()) | {"target": shop.target["name"]}
    Registry(yard.home / "targets").put(load_target(shop.target_file()), {})
    run_id = f"plain-{uuid.uuid4().hex}"
    request = {"drill": drill, "labels": {"sdk": "any"}}
    result = await client.execute_workflow("drillyard.Drill", request, id=run_id, task_queue="drillyard")
    assert (result["run_id"], result["verdict"], result["cleanup"]) == (run_id, "pass", "confirmed")
    assert result["stages"][0]["faults"][0]["hits"] > 0


def test_the_github_actions_job_passes_actionlint():
    checked = subprocess.run([program("actionlint"), EXAMPLE / "github-actions.yml"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
