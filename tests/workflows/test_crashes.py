"""Drillyard's own parts die in mid-stage. The shop's bank, frozen by the drill, shows whether the fault is on."""

import asyncio
import os
import signal
import time
import uuid

import pytest

from support.shop import FREEZE, SLOW, stage
from support.waiting import until
from support.watching import ask, records


def begin(yard, shop, *stages):
    run_id = f"run-{uuid.uuid4().hex[:8]}"
    command = yard.start("run", shop.drill(*stages), "--id", run_id, "--json")
    until(shop.frozen, "the fault")
    return run_id, command


@pytest.mark.parametrize("victims", [["worker"], ["injector"], ["postgres", "temporal", "worker"]], ids="+".join)
def test_a_run_survives_a_kill_and_repeats_only_the_interrupted_stage(yard, shop, victims):
    pids = [yard.pid(name) for name in victims]
    run_id, command = begin(yard, shop, stage(SLOW, name="first", duration="2s"), stage(FREEZE, duration="4s"))

    killed_at = time.time()
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    yard.finish(command)

    result = yard.json("show", run_id)
    assert (result["verdict"], result["cleanup"]) == ("pass", "confirmed")
    first = [each for each in records(yard, run_id) if each.kind == "injected" and each.stage == 0]
    assert result["stages"][0]["attempts"] == sum(each.at < killed_at for each in first)
    assert result["stages"][1]["attempts"] >= 2
    assert result["interruptions"]
    assert set(shop.received().values()) == {1}


def test_a_fault_ends_when_its_watcher_freezes(yard, shop):
    worker = yard.pid("worker")
    run_id, command = begin(yard, shop, stage(FREEZE, duration="1h"))

    os.kill(worker, signal.SIGSTOP)
    try:
        until(lambda: not shop.frozen(), "the lease to lapse")
    finally:
        os.kill(worker, signal.SIGCONT)
    until(shop.frozen, "another attempt")
    yard.run("stop", run_id, exits=None)

    yard.finish(command, exits=3)
    assert next(each.why for each in records(yard, run_id) if each.kind == "lifted") == "interrupted"
    assert set(shop.received().values()) == {1}


def test_a_terminated_run_lifts_its_fault_and_ends(yard, shop):
    run_id, command = begin(yard, shop, stage(FREEZE, duration="1h"))

    ask(yard, lambda opened: opened.client.get_workflow_handle(run_id).terminate())

    yard.finish(command, exits=3)
    result = yard.json("show", run_id, exits=None)
    assert (result["status"], result["cleanup"]) == ("stopped", "confirmed")
    assert shop.process("bank") is None


def test_a_run_goes_on_without_its_command_and_is_attached_to_again(yard, shop):
    run_id, command = begin(yard, shop, stage(FREEZE, duration="2s"))

    command.kill()

    assert yard.json("watch", run_id)["verdict"] == "pass"


def test_a_second_drill_waits_for_the_target(yard, shop):
    first_id, first = begin(yard, shop, stage(FREEZE, duration="1h"))
    second_id = yard.json("run", shop.drill(stage(SLOW, duration="2s")), "--detach")["run_id"]

    waiting = until(lambda: [each for each in records(yard, second_id) if each.kind == "note"], "it to queue")
    assert first_id in waiting[0].text
    assert not any(each.kind == "baseline" for each in records(yard, second_id))
    yard.run("stop", first_id, exits=None)

    yard.finish(first, exits=3)
    assert yard.json("watch", second_id)["verdict"] == "pass"


def test_an_injector_crash_voids_the_attempt_and_fires_no_stop_condition(yard, shop):
    shop.make("honest")
    shop.target["env"]["PATIENCE"] = "15"
    shop.target["commands"] = {"mark": {"inject": ["true"], "undo": ["true"], "verify": ["true"]}}
    injector = yard.pid("injector")
    drill = shop.drill(stage({"kind": "command", "name": "mark"}, duration="1h"), stop_when=["success_rate < 100%"])
    run_id = yard.json("run", drill, "--detach")["run_id"]

    def recorded(kind):
        return [each for each in records(yard, run_id) if each.kind == kind]

    until(lambda: recorded("injected"), "the fault")
    os.kill(injector, signal.SIGKILL)

    try:
        assert until(lambda: recorded("lifted"), "the attempt's end")[0].why == "interrupted"
    finally:
        yard.run("stop", run_id, exits=None)


def test_a_run_that_nothing_is_left_to_close_does_not_stay_running(yard, shop):
    run_id = yard.json("run", shop.drill(stage(FREEZE, duration="1h")), "--detach")["run_id"]
    until(shop.frozen, "the fault")

    async def terminate_and_wait(opened):
        for workflow_id in (f"{run_id}/undertaker", run_id):
            await opened.client.get_workflow_handle(workflow_id).terminate()
        while (result := await opened.store.result(run_id)).status == "running":
            await asyncio.sleep(0.2)
        return result

    result = ask(yard, terminate_and_wait)

    assert (result.status, result.exit_code) == ("stopped", 4)
    until(lambda: not shop.frozen(), "the fault's end")
