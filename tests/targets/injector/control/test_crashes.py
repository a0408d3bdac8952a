import asyncio
import os
import resource
import signal
import socket

import pytest

from drillyard.errors import Refused
from drillyard.spec.addresses import split
from drillyard.targets.injector.control import guardian
from drillyard.targets.injector.control.sweep import sweep
from support.injector import SLEEPER, Host, condition_of, eventually, flag_command

FLAG = {"kind": "command", "name": "flag"}
EVERY_KIND = ({"kind": "pause", "process": "worker"}, {"kind": "kill", "process": "victim"}, FLAG)


async def under_every_fault(own, *more, **content):
    processes = {name: {"command": SLEEPER} for name in ("worker", "victim")}
    target = own.target(processes=processes, commands={"flag": flag_command()}, **content)
    run = await own.run(target, *EVERY_KIND, *more).hold()
    (worker,) = await own.pids(target)
    await run.inject()
    await eventually(lambda: condition_of(worker) == "paused")
    assert (own.folder / "flag").exists()
    return target, run, worker


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_the_guardian_replaces_the_injector_which_undoes_and_adopts(own, echo_link, blow):
    target, run, worker = await under_every_fault(own, {"kind": "partition", "link": "echo"}, links={"echo": echo_link})
    waiting = own.run(target, FLAG)
    await waiting.claim()
    before = await own.client.status()
    os.kill(before.pid, blow)

    await eventually(lambda: condition_of(worker) == "running" and not (own.folder / "flag").exists())
    await own.replaced(before.pid)
    lease = await run.revert()
    assert (lease.state, lease.detail, lease.leftovers) == ("lapsed", "the injector was restarted", [])
    assert (await own.client.inject(run.ticket, run.fence, {})).state == "lapsed"
    assert (await waiting.claim()).holder == run.id
    await run.hold()
    assert await own.pids(target) == [worker]
    assert await own.pids(target, "victim") != [None]
    assert (await own.client.observe(run.id)).boot != before.boot
    reader, writer = await asyncio.open_connection(*split(echo_link["listen"]))
    writer.write(b"up")
    assert await reader.readexactly(2) == b"up"
    writer.close()
    assert [fault.count for fault in (await run.inject(2)).faults[:3]] == [1, 1, 1]


async def test_a_crash_in_mid_inject_is_undone_after_the_inject_has_ended(own):
    inject = ["sh", "-c", "echo $$ > new; mv new pid; while :; do touch flag; sleep 0.02; done"]
    run = await own.run(own.target(commands={"flag": flag_command(inject=inject, timeout="10m")}), FLAG).hold()
    injecting = asyncio.create_task(own.client.inject(run.ticket, run.fence, {}))
    await eventually((own.folder / "flag").exists)
    os.kill(crashed := own.host.pid, signal.SIGKILL)
    await asyncio.gather(injecting, return_exceptions=True)

    await own.replaced(crashed)
    assert (await run.revert()).leftovers == []
    assert condition_of(int((own.folder / "pid").read_text())) == "dead"
    assert not (own.folder / "flag").exists()


async def test_a_halt_lifts_the_faults_and_survives_a_restart_as_fences_do(own):
    target, run, worker = await under_every_fault(own)
    await own.client.halt(True)
    assert "halted" in (await run.lapsed()).detail
    await eventually(lambda: condition_of(worker) == "running")
    await own.client.revert(run.fence_of(2), [])

    os.kill(crashed := own.host.pid, signal.SIGKILL)
    await own.replaced(crashed)

    with pytest.raises(Refused, match="halted"):
        await own.run(target, FLAG).claim()
    with pytest.raises(Refused, match="halted"):
        await run.inject(3)
    await own.client.halt(False)
    with pytest.raises(Refused, match="rolled back already"):
        await run.inject(2)
    assert (await run.inject(3)).faults[0].count == 1


async def test_a_journal_entry_that_cannot_be_read_is_a_leftover_of_the_run(own):
    run = await own.run(own.target(commands={"flag": flag_command()}), FLAG).hold()
    await run.inject()
    await run.stop_renewing()
    await own.host.kill_both()
    (entry,) = (own.host.state / "journal").glob("*.json")
    entry.write_text("{")
    own.host.start()

    (leftover,) = await eventually(run.release)
    assert "cannot be read" in leftover


async def test_sweep_needs_neither_guardian_nor_injector(own):
    _, _, worker = await under_every_fault(own)
    await own.host.kill_both()
    assert condition_of(worker) == "paused"
    (own.host.state / "journal" / "other.torn.json").write_text("{")

    (leftover,) = sweep(own.host.state, stop_processes=False)
    assert "target other" in leftover and "cannot be read" in leftover
    assert condition_of(worker) == "running" and not (own.folder / "flag").exists()

    (own.host.state / "journal" / "other.torn.json").unlink()
    assert sweep(own.host.state, stop_processes=True) == []
    assert condition_of(worker) == "dead"
    assert not list((own.host.state / "processes").iterdir())


async def test_sweep_and_a_new_guardian_deal_with_an_injector_that_lost_its_own(own):
    target, run, worker = await under_every_fault(own)
    own.host.guardian.kill()
    own.host.guardian.wait()
    orphan = own.host.pid

    assert await asyncio.to_thread(sweep, own.host.state, stop_processes=False) == []
    assert condition_of(worker) == "running" and not (own.folder / "flag").exists()
    assert (await run.renew()).state == "lapsed"

    own.host.start()
    await own.replaced(orphan)
    await run.inject(2)
    assert await own.pids(target) == [worker]
    assert own.host.stop() == 0
    assert condition_of(worker) == "dead" and not (own.folder / "flag").exists()


async def test_a_shutdown_with_a_leftover_is_not_clean(own):
    await own.run(own.target(commands={"flag": flag_command(undo=["false"])}), FLAG).inject()

    assert own.host.stop() == 4
    assert "command flag on target" in own.host.log.read_text()


async def test_a_disk_that_takes_nothing_refuses_an_injection_and_allows_an_undo(own):
    target, run, worker = await under_every_fault(own)
    resource.prlimit(own.host.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    assert (await run.revert()).leftovers == []
    assert condition_of(worker) == "running" and not (own.folder / "flag").exists()
    assert await own.pids(target, "victim") != [None]
    with pytest.raises(Refused, match=r"the fault was not applied.*cannot be written"):
        await run.inject(2)
    assert condition_of(worker) == "running" and not (own.folder / "flag").exists()
    assert await run.release() == []


async def test_a_second_injector_on_one_folder_or_port_says_so_and_exits(bench, tmp_path):
    twin = Host(tmp_path)
    twin.state = bench.host.state
    assert twin.start().guardian.wait(120) == 2
    assert "another injector already runs" in twin.log.read_text()

    with socket.create_server(("127.0.0.1", 0)) as taken:
        late = Host(tmp_path)
        late.address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert late.start().guardian.wait(120) == 2
    assert "cannot listen on" in late.log.read_text()


def seconds_until_replaced(states, worked):
    silence = guardian.Silence()
    silence.broken()
    return next(tick / 10 for tick in range(1, 10_000) if silence.add(0.1, states, worked))


def test_the_guardian_is_quick_with_a_stuck_injector_and_patient_with_a_starved_one():
    assert seconds_until_replaced({"T"}, 0) == pytest.approx(1.5, abs=0.2)
    assert seconds_until_replaced({"S"}, 0) == pytest.approx(4, abs=0.2)
    assert seconds_until_replaced({"R", "S"}, 0.1) == pytest.approx(4, abs=0.2)
    assert seconds_until_replaced({"R", "S"}, 0.001) == pytest.approx(60, abs=0.2)


def test_a_guardian_that_overslept_does_not_blame_the_injector():
    silence = guardian.Silence()
    silence.broken()

    assert silence.add(600, {"S"}, 0) is None
