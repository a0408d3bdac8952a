"""Systems that are not shaped like the reference mesh: slow jobs, ids of their own, work that is finished later."""

import json

import pytest

from support.servers import free_port
from support.shop import LOSE_A_REPLY, SLOW, stage
from support.waiting import until


def test_slow_jobs_that_a_fault_failed_count_against_the_stage(yard, shop):
    shop.take_orders(WORK="2", TRIES="1")
    refuse = {"kind": "error", "link": "bank", "max_hits": 20}
    drill = shop.drill(stage(refuse, duration="2s"), expect=["success_rate >= 90%"], warmup="500ms")

    result = yard.json("run", drill, exits=1)

    rows = [result["baseline"], *result["stages"], *result["other_rows"]]
    assert [finding["kind"] for finding in result["findings"]] == ["check"]
    assert sum(row["jobs"] for row in rows) == result["jobs"] == len(shop.rows("ledger.jsonl")) + 20
    assert sum(round(row["jobs"] * (1 - row["success_rate"])) for row in result["stages"]) == 20
    assert result["other_rows"][0]["name"] == "warm-up"
    assert result["baseline"]["p50"] >= 2


@pytest.mark.parametrize(
    ("settings", "kinds"), [({}, ["stuck"]), ({"RESUME": "3"}, [])], ids=["dropped", "resumed late"]
)
def test_an_order_whose_worker_died_after_the_charge(yard, shop, settings, kinds):
    shop.take_orders(**settings)
    poll = {"url": shop.url + "/orders/{id}", "state": "$.status", "ok": ["paid"]}
    shop.target["job"]["http"] |= {"url": f"{shop.url}/later", "poll": poll}
    kill = {"kind": "kill", "process": "api", "at": {"link": "bank", "moment": "after_write"}}

    result = yard.json("run", shop.drill(stage(kill), load={"rate": "4/s", "deadline": "3s"}), exits=None)

    assert [finding["kind"] for finding in result["findings"] if finding["kind"] != "omission"] == kinds
    assert result["verdict"] == ("fail" if kinds else "pass"), result["reason"]


@pytest.mark.parametrize(
    ("settings", "verdict", "words"),
    [
        ({"NEW_ID": "1", "NOTE": "for <%s>"}, "fail", "duplicate charge"),
        ({"NEW_ID": "1"}, "inconclusive", "belong to no job"),
        ({}, "pass", "no effect was duplicated"),
    ],
)
def test_a_retry_under_a_new_order_id(yard, shop, settings, verdict, words):
    shop.take_orders(**settings)
    (shop.folder / "ledger.jsonl").write_text('{"order": "yesterday", "key": null}\n')

    result = yard.json("run", shop.drill(stage(LOSE_A_REPLY, duration="2s")), exits=None)

    assert (result["verdict"], words in result["reason"]) == (verdict, True), result["reason"]


def test_a_partition_that_only_health_checks_meet_proves_nothing(yard, shop):
    port = free_port()
    shop.take_orders(HEALTH=str(port), WORK="0.4")
    shop.target["links"]["health"] = {**shop.target["links"]["bank"], "listen": f"127.0.0.1:{port}"}

    result = yard.json("run", shop.drill(stage({"kind": "partition", "link": "health"}, duration="2s")), exits=None)

    # A starved machine can slow the jobs too, and then Drillyard must say that it cannot tell.
    assert ("reached no job" if result["verdict"] == "inconclusive" else "cannot tell whether") in result["reason"]


def test_an_error_in_the_body_can_be_declared_and_a_secret_does_not_change_a_state(yard, shop):
    shop.take_orders()
    shop.target["env"]["DBPW"] = "${DBPW}"
    shop.target["effects"]["charge"]["when"] = {"state": "passed"}
    states = shop.target["job"]["http"]["result"] = {"state": "$.status", "ok": ["passed"]}
    yard.run("run", shop.drill(), env={"DBPW": "pass"})

    states |= {"ok": ["done"], "failed": ["passed"]}
    assert "baseline was unhealthy" in yard.json("run", shop.drill(), env={"DBPW": "pass"}, exits=3)["reason"]


def test_a_run_keeps_its_own_values(yard, shop):
    shop.target["job"]["http"]["json"]["which"] = "${WHICH}"
    drill = shop.drill(stage(SLOW))

    first = yard.run("run", drill, "--repeat", "2", "--detach", env={"WHICH": "alpha"}).stdout.strip()
    second = yard.json("run", drill, env={"WHICH": "bravo"})
    repeats = yard.json("watch", first)

    sent = [row["which"] for row in shop.rows("received.jsonl")]
    assert (sent.count("alpha"), sent.count("bravo")) == (repeats["jobs"], second["jobs"])
    assert not any(b"alpha" in path.read_bytes() for path in (yard.home / "targets" / "owned").iterdir())


def test_a_schedule_keeps_its_values_and_obeys_the_target_as_it_stands(yard, shop):
    name = shop.target["name"]
    shop.target["job"]["http"]["json"]["which"] = "${WHICH}"
    drill = shop.drill(stage(SLOW), name=name)
    yard.run("schedule", "add", drill, "--name", name, "--every", "30d", env={"WHICH": "alpha"})

    def fire():
        def finished():
            return [it for it in yard.json("list", "--label", f"schedule={name}") if it["verdict"]]

        before = len(finished())
        until(lambda: not any(it["running"] for it in yard.json("schedule", "list")), "the last firing's end")
        yard.run("schedule", "trigger", name)
        return until(lambda: (runs := finished())[before:] and runs[0], "the firing")

    try:
        yard.run("run", drill, env={"WHICH": "bravo"})
        assert fire()["verdict"] == "pass"
        assert shop.rows("received.jsonl")[-1]["which"] == "alpha"

        (shop.folder / "shop.json").write_text(json.dumps({**shop.target, "environment": "production"}))
        assert "needs a signed authorization" in fire()["reason"]

        (shop.folder / "shop.json").unlink()
        assert "cannot be read as it stands now" in fire()["reason"]
    finally:
        yard.run("schedule", "remove", name)
