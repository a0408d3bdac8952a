"""What takes too long to wait for, on an injector in this process whose clocks the test moves."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from drillyard.records import wire
from drillyard.targets.injector.control import service
from support.injector import SLEEPER, Bench, Host, condition_of, eventually, flag_command, in_process, patiently

FLAG = {"kind": "command", "name": "flag"}


@pytest.fixture
def files(tmp_path):
    return Bench(Host(tmp_path), tmp_path)


@pytest.fixture
async def injector(files):
    async with in_process(files.host) as injector:
        yield injector


async def inject(injector, run):
    return await patiently(injector.inject, wire.Inject(ticket=run.ticket, fence=run.fence))


async def test_a_dead_holders_claim_lapses_and_the_next_run_gets_the_target(injector, files, monkeypatch):
    target = files.target(commands={"flag": flag_command(), "other": flag_command("other")})
    dead, waiting = files.run(target, FLAG), files.run(target, {"kind": "command", "name": "other"})
    await inject(injector, dead)
    await injector.check_timers()
    assert (await injector.claim(waiting.ticket)).state == "queued"

    with monkeypatch.context() as patch:
        patch.setattr(wire, "CLAIM_SECONDS", 0)
        await injector.check_timers()

    assert (await inject(injector, waiting)).faults[0].count == 1
    assert not (files.folder / "flag").exists()
    assert (await injector.claim(dead.ticket)).holder == waiting.id


async def test_faults_end_with_the_targets_hours(injector, files, monkeypatch):
    now = datetime.now(UTC)
    hours = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    run = files.run(files.target(commands={"flag": flag_command()}, limits={"hours": hours}), FLAG)
    await inject(injector, run)

    monkeypatch.setattr(service, "datetime", SimpleNamespace(now=lambda _: now + timedelta(hours=2)))
    await injector.check_timers()

    assert "limits.hours" in (await injector.renew(wire.OfLease(fence=run.fence))).detail
    await eventually(lambda: not (files.folder / "flag").exists())


async def test_a_target_that_lingers_for_nobody_is_closed(injector, files, monkeypatch):
    run = files.run(files.target(commands={"flag": flag_command()}, processes={"worker": {"command": SLEEPER}}), FLAG)
    await inject(injector, run)
    (worker,) = (await injector.status(wire.Nothing())).targets[0].processes
    monkeypatch.setattr(service, "LINGER_SECONDS", 0)

    await patiently(injector.release, wire.OfRun(run_id=run.id, keep_open=True))
    assert condition_of(worker.pid) == "running"
    await injector.check_timers()
    await eventually(lambda: condition_of(worker.pid) == "dead")
