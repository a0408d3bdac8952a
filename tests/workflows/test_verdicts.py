"""Whole drills of the shop, with each verdict checked against the shop's own records."""

import pytest

from support.servers import free_port
from support.shop import CUT, LOSE_A_REPLY, SLOW, stage


def test_a_sound_shop_passes_and_the_delay_shows(yard, shop):
    # A stall correlates the jobs, which then count as only ten. Ten flawless ones prove 74%.
    drill = shop.drill(stage(SLOW, duration="3s"), expect=["success_rate >= 70%"])

    result = yard.json("run", drill)

    assert (result["status"], result["verdict"], result["cleanup"]) == ("finished", "pass", "confirmed")
    [slow] = result["stages"]
    assert slow["p50"] >= 0.2
    assert slow["faults"][0]["hits"] > 0
    [check] = [each for each in result["checks"] if each["check"] == "success_rate >= 70%"]
    assert check["interval"][0] < check["value"] == 1
    assert shop.charges() == shop.received()
    assert set(shop.charges().values()) == {1}
    assert all(row["headers"]["traceparent"].startswith("00-") for row in shop.rows("received.jsonl"))
    assert shop.process("api") is None


def test_duplicate_charges_are_named_as_the_ledger_has_them(yard, shop):
    shop.make("retrying")

    result = yard.json("run", shop.drill(stage({**LOSE_A_REPLY, "max_hits": 3}, duration="3s")), exits=1)

    twice = {order for order, count in shop.charges().items() if count > 1}
    assert twice
    assert set(result["effects"]["duplicates"]) == twice


def test_lost_charges_are_named_as_the_ledger_has_them(yard, shop):
    shop.make("forgetful")

    result = yard.json("run", shop.drill(stage({"kind": "kill", "process": "bank"}, duration="3s")), exits=1)

    lost = set(shop.received()) - set(shop.charges())
    assert lost
    assert set(result["effects"]["omissions"]) == lost
    assert result["effects"]["duplicates"] == []


def test_traffic_that_bypasses_the_link_proves_nothing(yard, shop):
    shop.make("bypassing")

    result = yard.json("run", shop.drill(), exits=3)

    assert result["stages"][0]["faults"][0]["hits"] == 0
    assert "hit nothing" in result["reason"]


def test_an_unhealthy_baseline_injects_nothing(yard, shop):
    shop.make("broken")
    shop.target["commands"] = {"mark": {"inject": ["touch", "injected"], "undo": ["true"], "verify": ["true"]}}

    result = yard.json("run", shop.drill(stage({"kind": "command", "name": "mark"})), exits=3)

    assert "baseline was unhealthy" in result["reason"]
    assert not (shop.folder / "injected").exists()


def test_accepted_jobs_are_polled_and_joined_by_the_ids_that_the_system_chose(yard, shop):
    poll = {
        "url": f"{shop.url}/queued/{{number}}",
        "state": "$.status",
        "ok": ["paid", "rejected"],
        "failed": ["error"],
    }
    request = {"url": f"{shop.url}/queued", "json": {"order": "{job_id}", "items": "{items}"}}
    shop.target["job"] = {
        "http": {**request, "capture": {"number": "$.id"}, "poll": poll},
        "mix": [
            {"weight": 2, "tenant": "acme", "vars": {"items": ["a"]}},
            {"tenant": "globex", "vars": {"items": ["banned"]}},
        ],
    }
    shop.target["effects"]["charge"] |= {"equals": "{number}", "when": {"state": "paid"}}
    drill = shop.drill(stage(SLOW, duration="3s"), expect=["tenant.acme.p50 >= 200ms"], confidence="none")

    yard.run("run", drill, "--seed", "1")

    allowed = [row for row in shop.rows("received.jsonl") if row["items"] == ["a"]]
    assert 0 < len(allowed) == len(shop.charges()) < len(shop.received())


def test_a_breached_stop_condition_ends_a_long_hold_and_skips_the_rest(yard, shop):
    stages = stage(CUT, name="cut", duration="1h"), stage(SLOW, name="never")
    drill = shop.drill(*stages, stop_when=["oldest_job > 4s"])

    result = yard.json("run", drill, exits=1)

    assert (result["status"], result["cleanup"]) == ("stopped", "confirmed")
    assert "stop_condition" in [finding["kind"] for finding in result["findings"]]
    assert not any(each["attempts"] for each in result["stages"] if each["name"] == "never")


def test_an_invariant_broken_for_a_moment_ends_the_hold_and_is_kept(yard, shop):
    (shop.folder / "bad.jsonl").touch()
    spoil = ["sh", "-c", """echo '{"order": 7}' > bad.jsonl"""]
    shop.target["commands"] = {"spoil": {"inject": spoil, "undo": ["sh", "-c", ": > bad.jsonl"], "verify": ["true"]}}
    shop.target["invariants"] = {"unreviewed": {"file": "bad.jsonl"}}

    result = yard.json("run", shop.drill(stage({"kind": "command", "name": "spoil"}, duration="1h")), exits=1)

    assert [(finding["kind"], finding["subject"]) for finding in result["findings"]] == [("invariant", "unreviewed")]
    assert (shop.folder / "bad.jsonl").read_text() == ""


def test_an_invariant_broken_by_the_recovery_keeps_the_next_stage_from_running(yard, shop):
    (shop.folder / "bad.jsonl").touch()
    spoil = ["sh", "-c", """echo '{"order": 7}' > bad.jsonl"""]
    shop.target["commands"] = {"spoil": {"inject": ["true"], "undo": spoil, "verify": ["true"]}}
    shop.target["invariants"] = {"unreviewed": {"file": "bad.jsonl"}}
    stages = stage({"kind": "command", "name": "spoil"}), stage(SLOW, name="never")

    result = yard.json("run", shop.drill(*stages, window="4s"), exits=1)

    assert [finding["kind"] for finding in result["findings"]] == ["invariant"]
    assert result["stages"][1]["attempts"] == 0


def test_a_secret_that_occurs_in_ids_and_items_does_not_break_the_join(yard, shop):
    shop.target["env"]["NOISE"] = "${NOISE}"
    shop.target["job"]["http"]["json"]["item"] = "item-1-1"
    shop.target["job"]["mix"] = [{"vars": {"items": ["item-1-1"]}}]
    shop.target["effects"]["line"] = {"file": "received.jsonl", "job_id": "order", "each": {"item": "{items}"}}

    yard.run("run", shop.drill(stage(SLOW, duration="2s")), env={"NOISE": "-1-1"})

    assert any("-1-1" in order for order in shop.charges())


def test_a_system_that_never_recovers_fails(yard, shop):
    wreck = {"inject": ["sh", "-c", "printf broken > m && mv m mode"], "undo": ["true"], "verify": ["true"]}
    shop.target["commands"] = {"wreck": wreck}

    result = yard.json("run", shop.drill(stage({"kind": "command", "name": "wreck"}), recover_within="2s"), exits=1)

    assert [finding["kind"] for finding in result["findings"]] == ["no_recovery"]


def test_a_failing_undo_exits_4_and_names_what_is_left(own_yard, shop):
    shop.target["commands"] = {"stuck": {"inject": ["true"], "undo": ["test", "-e", "mended"], "verify": ["true"]}}
    own_yard.run("up")

    result = own_yard.json("run", shop.drill(stage({"kind": "command", "name": "stuck"})), exits=4)
    (shop.folder / "mended").touch()

    assert result["cleanup"] == "unconfirmed"
    assert result["verdict"] != "pass"
    assert "stuck" in result["leftovers"][0]
    own_yard.run("sweep")


@pytest.mark.parametrize(("limit", "exits"), [(7, 0), (6, 1)])
def test_a_drill_without_load_judges_its_probes(yard, shop, limit, exits):
    (shop.folder / "depth").write_text("1")

    def set_depth(depth):
        return ["sh", "-c", f"echo {depth} > d && mv d depth"]

    del shop.target["job"], shop.target["effects"], shop.target["processes"]
    shop.target["probes"] = {"depth": {"command": ["cat", "depth"], "every": "100ms"}}
    shop.target["commands"] = {"flood": {"inject": set_depth(7), "undo": set_depth(1), "verify": ["true"]}}
    checks = {"steady_state": ["probe.depth.last == 1"], "expect": [f"probe.depth.max <= {limit}"]}
    drill = shop.drill(stage({"kind": "command", "name": "flood"}, duration="3s"), load="none", baseline="3s", **checks)

    result = yard.json("run", drill, exits=exits)

    assert [check["value"] for check in result["checks"] if "max" in check["check"]] == [7]


def test_a_delay_relative_to_jitter_is_injected_only_where_the_jitter_was_measured(yard, shop):
    shop.target["links"]["unused"] = shop.target["links"]["bank"] | {"listen": f"127.0.0.1:{free_port()}"}
    drill = shop.drill(stage({"kind": "latency", "link": "bank", "times_jitter": 3}, duration="2s"))

    [fault] = yard.json("run", drill, "--set", "baseline=3s")["stages"][0]["faults"]
    sparse = yard.json("run", drill, "--set", "stages.0.faults.0.link=unused", exits=2)

    assert fault["delay"] > 0
    assert "too few round trips" in sparse["reason"]


def test_rows_with_a_blank_id_are_told_of(yard, shop):
    shop.target["effects"]["charge"] = {
        "command": ["sh", "-c", """cat ledger.jsonl; echo '{"order": null}'"""],
        "job_id": "order",
    }

    result = yard.json("run", shop.drill(stage(SLOW, duration="2s")))

    assert any(text.startswith("in source charge, 1 of") and "blank order" in text for text in result["warnings"])
