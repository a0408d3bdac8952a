"""`explore` on a pull request: the pytest fixture, the GitHub Action, and the summary."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from drillyard.judge.comparison import compare
from drillyard.records.result import CheckResult, Finding
from drillyard.report.markdown import summary
from support import made
from support.programs import program

ROOT = Path(__file__).parents[2]
CHECKOUT = ROOT / "examples" / "quickstart" / "checkout.py"


def test_the_fixture_fails_a_blind_retry_and_passes_it_once_it_is_mended(drillyard_explore, yard, bank, tmp_path):
    script, env = Path(shutil.copy(CHECKOUT, tmp_path)), {"DRILLYARD_HOME": str(yard.home), "BANK_URL": bank.url}
    broken = drillyard_explore([sys.executable, script], env=env)
    assert [finding.kind for finding in broken.findings] == ["duplicate"] and not broken.ok
    script.write_text(script.read_text().replace("# headers[", "headers["))
    mended = drillyard_explore([sys.executable, script], "--budget", "2m", env=env)
    assert mended.ok
    assert (compare(broken, mended).mended, compare(broken, mended).regressions) == (broken.findings, [])
    assert compare(mended, broken).regressions
    with pytest.raises(pytest.fail.Exception, match="exited with 2"):
        drillyard_explore(["no-such-program"], env=env)


@pytest.mark.parametrize("install", [False, pytest.param(True, marks=pytest.mark.frameworks)])
def test_the_actions_steps_fail_on_a_finding_and_post_its_summary(yard, bank, tmp_path, install):
    if not install:
        (tools := tmp_path / "drillyard" / "bin").mkdir(parents=True)
        (tools / "drillyard").symlink_to(Path(sys.executable).with_name("drillyard"))
    (gh := tmp_path / "gh").write_text('#!/bin/sh\necho "$1 $2 $3" >posted; cat "$5" >>posted')
    gh.chmod(0o755)
    runner = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ROOT, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    runner |= {"GITHUB_OUTPUT": tmp_path / "output", "GITHUB_STEP_SUMMARY": tmp_path / "page", "BANK_URL": bank.url}
    values = {
        "inputs.command": f'{shlex.join([sys.executable, str(CHECKOUT)])} "$(touch expanded)"',
        "inputs.options": "--label 'pull request=7'",
        "inputs.comment": "true",
        "github.event.pull_request.html_url": "pull/7",
        "github.token": "token",
    }
    codes = []
    for step in YAML().load(ROOT / "action.yml")["runs"]["steps"]:
        assert "${{" not in step["run"]
        given = {name: values[it.strip("${} ")] for name, it in step.get("env", {}).items()}
        bash = ["bash", "-eo", "pipefail", "-c", step["run"]]
        codes.append(subprocess.run(bash, env={**yard.env, **runner, **given}, cwd=tmp_path).returncode)
        if step.get("id"):
            values["steps.explore.outputs.folder"] = (tmp_path / "output").read_text().strip().partition("=")[2]
    assert codes == [0, 1, 0]
    page = (tmp_path / "page").read_text()
    assert "✗ fail" in page and "The fault:" in page
    assert (tmp_path / "posted").read_text() == f"pr comment pull/7\n{page}"
    assert not (tmp_path / "expanded").exists()


def test_the_action_and_its_example_pass_actionlint(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (flows := tmp_path / ".github" / "workflows").mkdir(parents=True)
    example = (ROOT / "examples" / "release" / "explore-pull-request.yml").read_text()
    (flows / "explore.yml").write_text(example.replace("OWNER/drillyard@main", "./"))
    checked = subprocess.run([program("actionlint")], cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("text", ["short", "𝄞*" * 5000], ids=["many", "long"])
def test_the_summary_of_any_result_fits_in_a_comment(text):
    result = made.run("fail").result
    lists = dict.fromkeys(("doubts", "warnings", "not_checked", "interruptions"), [text] * (200_000 // len(text)))
    checks = [CheckResult(stage=text, check="p95 <= 1s", outcome="fail")] * 100
    findings = [Finding(kind="duplicate", text=text, stage=text, story=[text] * 5)] * 20
    page = summary(result.model_copy(update={**lists, "checks": checks, "findings": findings, "reason": text}))
    assert len(page.encode()) <= 65_536
    assert all(it in page for it in ("✗ fail", "Findings, worst first", "more lines in the report", "Run r1"))
