import json
import zipfile

import pytest

from drillyard.client import explorations
from drillyard.errors import Invalid, Refused
from drillyard.loading.files import load
from drillyard.spec.drill import Drill
from support.shop import SLOW, stage


def test_it_finds_a_planted_blind_retry_and_writes_the_drill_that_shows_it(yard, shop, tmp_path):
    shop.make("retrying")
    shop.target["env"]["PATIENCE"] = "2"
    result = yard.json("explore", shop.target_file(), "--out", tmp_path / "found", "--set", "load.rate=20/s", exits=1)

    assert (result["kind"], result["cleanup"], result["doubts"]) == ("exploration", "confirmed", [])
    [finding] = result["findings"]
    charges = shop.charges()
    assert finding["kind"] == "duplicate"
    assert {charges[job] > 1 for job in finding["jobs"]} == {True}

    written = load(tmp_path / "found" / "lost-reply-to-post-charges-on-bank.yaml")
    yard.run("export", finding["run_id"], "-o", tmp_path / "rerun.zip")
    with zipfile.ZipFile(tmp_path / "rerun.zip") as bundle:
        [name] = [name for name in bundle.namelist() if name.endswith("drill.json")]
        assert written.by_reference() == Drill.model_validate(json.loads(bundle.read(name)) | {"exploring": None})


def test_the_budget_stops_a_drill_that_would_outlast_it(yard, shop, tmp_path):
    drill = shop.drill(stage(SLOW, duration="1h"))
    search = ["--drill", drill, "--vary", "delay=10ms..20ms", "--out", tmp_path / "found"]
    result = yard.json("explore", shop.target_file(), "--budget", "4s", *search, exits=3)
    assert (result["status"], result["cleanup"]) == ("finished", "confirmed")
    assert "no breaking point was confirmed" in result["reason"]
    assert not (tmp_path / "found").exists()


@pytest.mark.parametrize(
    ("change", "asked", "message"),
    [
        ({"environment": "production"}, {}, "explore a staging copy"),
        ({"links": {}}, {}, "needs a link whose protocol is http, nats, postgres, "),
        ({}, {"budget": "600"}, "--budget: '600' is not a duration"),
        ({}, {"overrides": ["target.settle=1s"]}, "could not repeat that"),
        ({}, {"vary": "dealy=1s..2s"}, "delay"),
        ({}, {"vary": "delay=50..2000"}, "with their units"),
        ({"limits": {"fault_duration": "5s"}}, {"vary": "duration=1s..9s"}, "fault_duration"),
    ],
)
def test_what_cannot_be_explored_is_refused_before_anything_starts(shop, change, asked, message):
    shop.target |= change
    usual = {"drill": str(shop.drill()) if "vary" in asked else None, "vary": None, "budget": "1m", "overrides": []}
    with pytest.raises((Invalid, Refused), match=message):
        explorations.read(str(shop.target_file()), **usual | asked)


@pytest.mark.parametrize("levels", ["50ms..2s", "2s..50ms"])
def test_the_levels_of_a_search_may_come_in_either_order(shop, levels):
    exploration = explorations.read(str(shop.target_file()), str(shop.drill()), f"delay={levels}", "1m", []).exploration
    assert (exploration.search.mild, exploration.search.harsh) == (0.05, 2)
