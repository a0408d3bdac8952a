"""The command when its own surroundings fail."""

import json
import shutil
import signal
import subprocess
import sys
from collections import namedtuple

import pytest

from drillyard.client import doctor
from support.shop import FREEZE, stage
from support.waiting import until


def test_a_run_ends_when_its_home_is_deleted(own_yard, shop):
    process = own_yard.start("run", shop.drill(stage(FREEZE, duration="10m"), window="1s"))
    until(shop.frozen, "the fault")

    own_yard.home.rename(gone := own_yard.home.with_name("gone"))
    shutil.rmtree(gone, ignore_errors=True)

    assert "was deleted during the run" in own_yard.finish(process, exits=4).stdout
    until(lambda: not shop.frozen(), "the fault's end")


def test_ctrl_c_during_the_imports_prints_no_traceback():
    program = """
import os, signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "typer" and os.kill(os.getpid(), signal.SIGINT))
signal.signal(signal.SIGINT, signal.default_int_handler)
from drillyard.cli.main import main
main()
"""
    done = subprocess.run([sys.executable, "-c", program, "list"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")


def test_a_fault_that_outlived_a_reboot_is_listed(own_yard):
    journal = own_yard.home / "stack" / "injector" / "journal"
    journal.mkdir(parents=True)
    assert own_yard.json("ps")["leftovers"] == []

    (journal / "shop.1.json").write_text(json.dumps({"what": "command block-bank"}))

    assert "command block-bank on target shop may still be in place" in own_yard.run("ps").stderr
    assert "block-bank" in own_yard.run("doctor", exits=3).stdout


@pytest.mark.parametrize(("free", "status"), [(0, "failed"), (500e6, "warning"), (5e9, "ok")])
async def test_doctor_does_not_call_a_full_disk_ok(free, status, tmp_path, monkeypatch):
    monkeypatch.setenv("DRILLYARD_HOME", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(free))
    assert {each.name: each.status for each in await doctor.diagnose([])}["home"] == status
