import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from xml.etree import ElementTree

import pytest

import drillyard
from support.shop import FREEZE, LOSE_A_REPLY, stage
from support.waiting import until

HOLD = stage(FREEZE, duration="1h")


def test_a_ci_job_gets_its_files_and_a_retry_attaches(yard, shop, tmp_path):
    run_id, junit, summary = f"ci-{uuid.uuid4().hex}", tmp_path / "out" / "junit.xml", tmp_path / "summary.md"
    summary.write_text("an earlier step\n")
    job = ("run", shop.drill(), "--id", run_id, "--no-regression", "--label")

    first = yard.run(*job, f"commit={run_id}", "--json", "--junit", junit, "--summary", summary)
    result = json.loads(first.stdout)
    assert (result["run_id"], result["verdict"], result["cleanup"]) == (run_id, "pass", "confirmed")
    assert any(text.startswith("regressions: no earlier run") for text in result["not_checked"])
    assert "trouble: injected latency on link bank" in first.stderr
    assert "\x1b" not in first.stderr
    suite = ElementTree.parse(junit)
    assert suite.findall(".//testcase") and not suite.findall(".//failure")
    assert summary.read_text().startswith("an earlier step\n") and "shop" in summary.read_text()

    orders = shop.received()
    assert yard.json(*job, f"commit={run_id}") == result
    assert shop.received() == orders
    assert "choose another id" in yard.run(*job, "commit=other", exits=2).stderr

    filters = ("--drill", "shop-drill", "--target", shop.target["name"], "--label", f"commit={run_id}")
    assert run_id in yard.run("list", *filters, "--verdict", "pass", "--since", "1d").stdout
    assert yard.json("list", *filters, "--until", "1d") == []
    order = next(iter(orders))
    assert order in yard.run("show", run_id[:20], "--job", order).stdout


def test_sigterm_rolls_back_before_the_command_ends(yard, shop):
    process = yard.start("run", shop.drill(HOLD), "--json")
    until(shop.frozen, "the fault")
    process.terminate()
    result = json.loads(yard.finish(process, exits=3).stdout)
    assert not shop.frozen()
    assert (result["status"], result["cleanup"]) == ("stopped", "confirmed")


def test_a_terminal_gets_the_live_view_and_ctrl_c_stops_the_drill(yard, shop):
    drill = shop.drill(HOLD, name="[red]odd\x1b]0;title\x07")
    run_id = yard.run("run", drill, "--detach").stdout.strip()
    screen, (ours, theirs) = bytearray(), pty.openpty()

    def read():
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                screen.extend(chunk)

    command = [sys.executable, "-m", "drillyard", "watch", run_id]
    env = {**yard.env, "TERM": "xterm-256color", "COLUMNS": "120"}
    process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs)
    os.close(theirs)
    reader = threading.Thread(target=read)
    reader.start()
    try:
        until(lambda: b"faults on" in screen, "the live view")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 3
    finally:
        process.kill()
        reader.join()
        os.close(ours)
    assert not shop.frozen()
    assert b"[red]odd\\x1b]0;title" in screen
    assert b"\x1b]0;" not in screen
    assert b"Cleanup is confirmed" in screen


def test_stop_all_halts_runs_until_resume(yard, shop):
    run_id = yard.json("run", shop.drill(HOLD), "--detach")["run_id"]
    until(shop.frozen, "the fault")
    try:
        stopped = {result["run_id"]: result for result in yard.json("stop", "--all")}
        assert not shop.frozen()
        assert (stopped[run_id]["status"], stopped[run_id]["cleanup"]) == ("stopped", "confirmed")
        assert "resume --all" in yard.run("run", shop.drill(), exits=2).stderr
    finally:
        yard.run("resume", "--all")

    run_id = yard.json("run", shop.drill(HOLD), "--detach")["run_id"]
    until(shop.frozen, "the fault of the next run")
    assert yard.json("stop", run_id)["status"] == "stopped"
    assert not shop.frozen()


@pytest.fixture
def in_process(yard, monkeypatch):
    monkeypatch.setenv("DRILLYARD_HOME", str(yard.home))
    monkeypatch.delenv("TEMPORAL_ADDRESS", raising=False)


async def test_a_failed_assert_on_a_result_says_what_broke(in_process, shop, capsys):
    shop.make("retrying")
    result = await drillyard.run(drillyard.load(shop.drill(stage(LOSE_A_REPLY))), seed=7)
    with pytest.raises(AssertionError) as failure:
        assert result.ok
    assert (result.verdict, result.seed) == ("fail", 7)
    assert result.reason[:30] in str(failure.value)
    assert result.effects.duplicates[0] in capsys.readouterr().err


async def test_cancelling_the_call_waits_for_the_rollback(in_process, shop):
    call = asyncio.create_task(drillyard.run(drillyard.load(shop.drill(HOLD))))
    await asyncio.to_thread(until, shop.frozen, "the fault")
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not shop.frozen()
