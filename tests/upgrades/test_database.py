"""A release's database and bundles are read, and judged to the same verdicts and figures."""

import asyncio
import gzip
import json
import subprocess
import uuid
import zipfile

import pytest

import drillyard
from drillyard.evidence.store import Store
from drillyard.judge.comparison import compare
from drillyard.judge.verdict import judge
from support.programs import program
from support.release_interface import cli, cli_json
from support.releases import RELEASES, UPGRADES, changes, every_release, read

WORDING = {"reason", "text", "note", "doubts", "not_checked", "warnings", "interruptions", "setup", "not_comparable"}
BUNDLES = sorted(UPGRADES.glob("*/bundles/*.zip"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def restored(request, postgres):
    name = f"release_{uuid.uuid4().hex}"
    dsn = f"{postgres.dsn.rpartition('/')[0]}/{name}"
    psql = [program("psql"), "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1"]
    subprocess.run([*psql, "-c", f"create database {name}", postgres.dsn], check=True)
    subprocess.run([*psql, dsn], input=gzip.decompress((request.param / "database.sql.gz").read_bytes()), check=True)
    return dsn, read(request.param / "outputs.json.gz")


@pytest.fixture
def outputs(restored, monkeypatch, tmp_path):
    """What the release printed. Commands now use its database."""
    monkeypatch.setenv("DRILLYARD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DRILLYARD_DATABASE_URL", restored[0])
    return restored[1]


def differences(old, new):
    return changes(old, new, additions=True, ignored=WORDING)


def drills_in(results):
    return [drill for each in results for drill in ([each] if each["kind"] == "drill" else drills_in(each["runs"]))]


def test_every_run_lists_and_shows(outputs):
    assert differences(outputs["list"], cli_json("list")) == []
    listed = cli("list")
    for run_id, shown in outputs["show"].items():
        assert run_id in listed
        assert run_id in cli("show", run_id)
        assert differences(shown, cli_json("show", run_id)) == [], run_id


def test_every_run_has_a_report(outputs, tmp_path):
    # All formats come from one document, and charts are slow to draw.
    for run_id, form in [*((run_id, "md") for run_id in outputs["show"]), ("failed", "json"), ("failed", "html")]:
        cli("report", run_id, "-o", tmp_path / f"report.{form}")
        assert run_id in (tmp_path / f"report.{form}").read_text()


def test_a_job_has_its_story_and_a_drill_its_trend(outputs):
    failed = outputs["show"]["failed"]

    story = cli_json("show", "failed", "--job", failed["effects"]["duplicates"][0])

    assert "repeat" in [event["kind"] for event in story["events"]]
    assert any(trend["streaks"] for trend in cli_json("trend", failed["drill"]))


def test_runs_compare_as_they_did(outputs):
    for old in outputs["compare"]:
        new = cli_json("compare", *old["runs"], exits=old["exit"])
        assert differences(old["json"], new) == [], old["runs"]
        assert len(new["not_comparable"]) == len(old["json"]["not_comparable"])


@pytest.fixture(scope="module")
def judged_again(restored):
    dsn, outputs = restored

    async def judge_all():
        store = await Store.connect(dsn)
        try:
            return [(old, judge(await store.history(old["run_id"]))) for old in drills_in(outputs["list"])]
        finally:
            await store.close()

    return asyncio.run(judge_all())


def test_every_drill_is_judged_to_the_same_verdict_and_figures(judged_again):
    for old, new in judged_again:
        assert differences(old, new.model_dump(mode="json") | {"evidence_head": old["evidence_head"]}) == []
        assert len(new.doubts) == len(old["doubts"]), old["run_id"]


def test_a_run_of_today_is_comparable_with_a_stored_one(judged_again):
    """`setup` is compared as text. Reworded, it would switch `--no-regression` off, with no error."""
    for old, new in judged_again:
        stored = drillyard.Result.model_validate(old)
        comparison = compare(stored, new)
        assert len(comparison.not_comparable) == len(compare(stored, stored).not_comparable), comparison.not_comparable
        assert comparison.regressions == []


def test_every_run_exports_to_a_bundle_that_verifies(outputs, tmp_path):
    for run_id in outputs["show"]:
        cli("export", run_id, "-o", tmp_path / "run.zip")
        assert cli_json("verify", tmp_path / "run.zip")["ok"]


@pytest.mark.parametrize("path", BUNDLES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_released_bundle_verifies(path):
    assert cli_json("verify", path)["ok"]


@every_release
def test_a_released_authorization_still_holds_for_its_drill(release):
    with zipfile.ZipFile(release / "bundles" / "authorized.zip") as bundle:
        opened = json.loads(bundle.read("runs/1/evidence.jsonl").splitlines()[0])["record"]

    authorization = drillyard.Authorization.model_validate(opened["authorization"])

    assert authorization.is_genuine()
    assert authorization.drill_digest == drillyard.Drill.model_validate(opened["drill"]).digest
    assert authorization.target_digest == drillyard.Target.model_validate(opened["target"]).digest


@every_release
def test_a_bundle_with_a_changed_figure_does_not_verify(release, tmp_path):
    with (
        zipfile.ZipFile(release / "bundles" / "failed.zip") as honest,
        zipfile.ZipFile(tmp_path / "a.zip", "w") as forged,
    ):
        result = json.loads(honest.read("result.json"))
        result["baseline"]["jobs"] += 1
        for name in honest.namelist():
            forged.writestr(name, json.dumps(result) if name == "result.json" else honest.read(name))

    cli("verify", tmp_path / "a.zip", exits=1)
