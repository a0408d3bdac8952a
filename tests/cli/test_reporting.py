import json
import uuid
import zipfile

from support.shop import LOSE_A_REPLY, stage


def test_a_real_run_from_report_to_bundle(yard, shop, tmp_path, visit):
    name = f"<b>twice</b> {uuid.uuid4().hex[:8]}"
    shop.make("retrying")
    result = yard.json("run", shop.drill(stage(LOSE_A_REPLY, duration="3s"), name=name), exits=1)
    run, twice = result["run_id"], [job for job, times in shop.charges().items() if times > 1]
    assert twice

    yard.run("report", run, "-o", tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert name in page.inner_text("h1")
    assert set(twice) <= set(page.locator(".story summary code").all_inner_texts())
    assert f"--seed {result['seed']}" in page.locator("#findings code").first.inner_text()
    assert "repeat" in [event["kind"] for event in yard.json("show", run, "--job", twice[0])["events"]]

    [trend] = yard.json("trend", name)
    assert run in [streak["since"]["run_id"] for streak in trend["streaks"]]
    assert "No regression was found" in yard.run("compare", run, run).stdout

    path = tmp_path / "run.zip"
    assert yard.run("export", run, "-o", path).stdout.split() == [result["evidence_head"], run]
    nowhere = {"DRILLYARD_HOME": str(tmp_path / "unused")}
    assert yard.json("verify", path, "--head", result["evidence_head"], env=nowhere)["ok"]
    assert not (tmp_path / "unused").exists()

    with zipfile.ZipFile(path) as honest, zipfile.ZipFile(tmp_path / "forged.zip", "w") as forged:
        for member in honest.namelist():
            passing = json.dumps({**result, "verdict": "pass"})
            forged.writestr(member, passing if member == "result.json" else honest.read(member))
    assert "says verdict is 'pass'" in yard.run("verify", tmp_path / "forged.zip", exits=1).stdout


def test_bad_arguments_exit_2_and_leave_no_file(yard, tmp_path):
    assert "there is no run nope" in yard.run("export", "nope", "-o", tmp_path / "run.zip", exits=2).stderr
    assert "No such file" in yard.run("verify", tmp_path / "run.zip", exits=2).stderr
    assert not list(tmp_path.iterdir())
