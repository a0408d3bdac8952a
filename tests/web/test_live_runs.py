"""The dashboard on a local stack, with real drills."""

import json
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.dashboard import Dashboard, check_looks
from support.shop import FREEZE, stage


@pytest.fixture(scope="module")
def served(yard):
    with Dashboard(yard) as dashboard:
        yield dashboard


@pytest.mark.parametrize("button", ["Stop this run", "Stop everything"])
def test_a_live_drill_is_watched_and_stopped_and_its_fault_is_lifted(served, yard, shop, tab, button):
    run_id = f"live-{uuid.uuid4().hex[:6]}"
    tab.goto(served.url)
    command = yard.start("run", shop.drill(stage(FREEZE, duration="1h")), "--id", run_id)
    try:
        tab.get_by_role("link", name=run_id).click()
        tab.locator("#phases tr", has_text="faults on").get_by_text("(1 hit)").wait_for()
        assert shop.frozen()
        assert "injected pause" in tab.inner_text("#events") and "latency p95" in tab.inner_text("#figures")
        check_looks(tab, "live")
        tab.get_by_role("button", name=button).press("Enter")
        if button == "Stop everything":
            tab.get_by_text("All drills are halted").wait_for()
            tab.get_by_role("link", name=run_id).click()
        tab.get_by_text("Cleanup is confirmed").wait_for()
        assert not shop.frozen()
        assert "was stopped" in tab.inner_text("h1")
        yard.finish(command, exits=3)
    finally:
        command.terminate()
        if button == "Stop everything":
            yard.run("resume", "--all")


def test_the_grid_fills_in_and_a_cell_opens_the_double_charge(served, yard, bank, tab, tmp_path):
    run_id, checkout = f"grid-{uuid.uuid4().hex[:6]}", Path(__file__).parents[2] / "examples/quickstart/checkout.py"
    tab.goto(served.url)
    began = datetime.now(UTC)
    words = ("explore", "--id", run_id, "--json", "--", sys.executable, checkout)
    command = yard.start(*words, env={"BANK_URL": bank.url}, cwd=tmp_path)
    tab.get_by_role("link", name=run_id).click()
    tab.locator("td .cell.pending, td .cell.running, td .cell.ended").first.wait_for()
    check_looks(tab, "exploring")
    result = json.loads(yard.finish(command, exits=1).stdout)
    tab.get_by_role("link", name="See it happen").wait_for()
    assert "your program makes 1 different call" in tab.get_attribute(".map", "aria-label")
    for outcome in ("held", "failed"):
        shown = tab.locator(f"td a.cell.{outcome}").evaluate_all("cells => cells.map(it => it.dataset.key)")
        assert sorted(shown) == sorted(it["case"] for it in result["coverage"] if it["outcome"] == outcome) != []
    check_looks(tab, "exploration")

    tab.get_by_role("link", name="lost reply to POST /charges").first.press("Enter")
    tab.locator(".sequence").wait_for()
    [finding] = result["findings"]
    assert finding["jobs"][0] in tab.inner_text("h1")
    drawn = tab.locator(".sequence li p").evaluate_all("steps => steps.map(it => it.classList[1])")
    assert drawn == ["call", "done", "lost", "retry", "harm", "reply", "end"]
    check_looks(tab, "job")
    assert yard.json("show", "latest", "--job", finding["jobs"][0])["outcome"] == "ok"

    tab.goto(f"{served.url}/runs/{run_id}")
    tab.locator("td a.cell.held").first.click()
    tab.get_by_text("No finding of the run names this job").wait_for()
    assert tab.locator(".sequence .spoiled").count() and not tab.locator(".sequence .harm").count()
    assert [run["run_id"] for run in yard.json("list", "--since", began.isoformat())] == [run_id]
    yard.run("report", run_id, "-o", tmp_path / "report.html")
    assert "Carried out again" in (tmp_path / "report.html").read_text()


def test_a_schedule_shows_its_next_run_and_is_paused(served, yard, shop, tab):
    name = f"s{uuid.uuid4().hex[:8]}"
    yard.run("schedule", "add", shop.drill(), "--name", name, "--every", "1d", "--start", "2099-01-01")
    tab.goto(f"{served.url}/schedules")
    tab.locator("tr", has_text=name).get_by_text("2099-01-01 00:00:00 UTC").wait_for()
    check_looks(tab, "schedules")
    tab.get_by_role("button", name=f"Pause {name}").click()
    tab.get_by_role("button", name=f"Resume {name}").wait_for()
    assert yard.json("schedule", "remove", name)["paused"]
