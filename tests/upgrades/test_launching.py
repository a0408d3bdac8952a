"""A stack that runs during an upgrade starts its processes by the old names, and reads what new commands write.

The names come from the release's folder, so that no renaming of modules reaches them.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import drillyard
from drillyard.stack.home import Home
from support.releases import every_release, read
from support.waiting import until
from support.yard import Yard

pytestmark = every_release


@pytest.fixture
def launch(release, tmp_path):
    def run(role, *arguments, **variables):
        module = read(release / "names.json")["launched"][role]
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        environment = Yard(tmp_path).env | {"TEMPORAL_CONFIG_FILE": "/dev/null"} | variables
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert "No module named" not in done.stderr
        return done

    return run


def test_the_command(launch):
    assert launch("command", "--version").stdout.startswith("drillyard ")


def test_the_supervisor(launch, tmp_path):
    (tmp_path / "stack" / "pids").mkdir(parents=True)

    # It ends at once, as the home has no plan.
    assert launch("supervisor", tmp_path).returncode == 0
    until((tmp_path / "stack" / "pids" / "supervisor").exists, within=5)


def test_the_worker(launch):
    done = launch("worker", "127.0.0.1:0", DRILLYARD_LOCAL_STACK="false")

    assert done.returncode == 1 and "DRILLYARD_LOCAL_STACK" in done.stderr


def test_the_injector(launch, tmp_path):
    arguments = ["--state", tmp_path, "--registry", tmp_path, "--listen", "127.0.0.1:0", "--open", "shop"]
    done = launch("injector", *arguments, "--tls-cert", "c.pem", "--tls-key", "k.pem", DRILLYARD_INJECTOR_TOKEN="")

    assert done.returncode == 2 and "DRILLYARD_INJECTOR_TOKEN" in done.stderr and "usage:" not in done.stderr


@pytest.mark.parametrize("role", ["fetcher", "mesh"])
def test_a_module_that_needs_arguments_runs(launch, role):
    # With arguments these would download or connect. A module that only re-exports would exit 0.
    done = launch(role)

    assert done.returncode != 0 and "ImportError" not in done.stderr


def test_the_job_runner_is_at_its_path_and_answers(release, tmp_path):
    path = Path(drillyard.__file__).parent / read(release / "names.json")["launched"]["job runner"]
    boot = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    # -S: a target's own interpreter has no Drillyard to import.
    command = [sys.executable, "-S", "-u", "-c", boot, path, "builtins:len"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:
        assert json.loads(runner.stdout.readline()) == {"id": 0}
        print(json.dumps({"id": 1, "variables": {"job_id": "a"}, "timeout": 60}), file=runner.stdin, flush=True)
        assert json.loads(runner.stdout.readline()) == {"id": 1, "value": 1}


def test_the_plan_is_read_and_written_with_the_same_keys(release, tmp_path):
    """An older supervisor stops its stack if the plan has a key that it does not know."""
    recorded, path = read(release / "plan.json"), tmp_path / "stack" / "plan.json"
    path.parent.mkdir()
    path.write_text(json.dumps(recorded))
    plan = Home(tmp_path).plan()
    path.unlink()

    Home(tmp_path).save(plan)

    assert read(path) == recorded
