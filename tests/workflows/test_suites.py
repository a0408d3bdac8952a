import json
import uuid

from support.shop import FREEZE, LOSE_A_REPLY, SLOW, stage
from support.waiting import until
from support.watching import ask


def suite_of(shop, *drills):
    path = shop.folder / "suite.json"
    path.write_text(json.dumps({"name": "all", "drills": [drill.name for drill in drills]}))
    return path


def test_a_suite_runs_every_member_and_fails_with_any(yard, shop):
    shop.make("retrying")
    shop.target["env"]["PATIENCE"] = "15"  # Or a stall would make it charge twice in the slow drill too.
    lossy = shop.drill(stage(LOSE_A_REPLY, duration="2s"), name="lossy")
    slow = shop.drill(stage(SLOW, duration="2s"), name="slow")

    result = yard.json("run", suite_of(shop, lossy, slow), exits=1)

    assert [(run["drill"], run["verdict"]) for run in result["runs"]] == [("lossy", "fail"), ("slow", "pass")]
    assert "lossy" in result["reason"]


def test_a_terminated_suite_leaves_no_fault_and_does_not_pass(yard, shop):
    run_id = uuid.uuid4().hex
    suite = suite_of(shop, shop.drill(stage(FREEZE, duration="1h"), name="one"), shop.drill(name="two"))
    command = yard.start("run", suite, "--id", run_id, "--json")
    until(shop.frozen, "the fault")

    ask(yard, lambda opened: opened.client.get_workflow_handle(run_id).terminate())

    result = json.loads(yard.finish(command, exits=3).stdout)
    assert (result["status"], result["cleanup"], len(result["runs"])) == ("stopped", "confirmed", 1)
    assert not shop.frozen()


def test_repeats_take_a_seed_each(yard, shop):
    result = yard.json("run", shop.drill(stage(SLOW, duration="2s")), "--repeat", "2", "--seed", "5")

    assert (result["kind"], [run["seed"] for run in result["runs"]]) == ("repeat", [5, 6])
