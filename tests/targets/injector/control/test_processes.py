import dataclasses
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from drillyard.errors import Refused
from drillyard.records import wire
from drillyard.system.identity import Identity
from support.injector import SLEEPER, Bench, Host, condition_of, eventually, in_process, patiently
from support.servers import free_port

KILL = {"kind": "kill", "process": "worker"}
PAUSE = {"kind": "pause", "process": "worker"}
# A child in the group, a child in a session of its own, and an orphan that only the group ties to the rest.
FAMILY = """sleep 600 & a=$!; setsid sleep 600 & b=$!; c=$(sleep 600 >/dev/null & echo $!)
echo $$ $a $b $c > new; mv new pids; wait"""
LISTENER = "import socket, sys; s = socket.create_server(('127.0.0.1', int(sys.argv[1])))\nwhile True: s.accept()"


async def family(bench):
    await eventually((bench.folder / "pids").exists)
    return [int(pid) for pid in (bench.folder / "pids").read_text().split()]


@pytest.fixture
def outsider(tmp_path):
    """Starts a process as someone else would, and writes its pidfile."""
    started = []

    def start():
        started.append(subprocess.Popen(SLEEPER))
        (tmp_path / "worker.pid").write_text(f"{started[-1].pid}\n")
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


async def test_pause_and_kill_reach_the_whole_family(bench):
    target = bench.target(processes={"worker": {"command": ["sh", "-c", FAMILY]}})
    pausing = await bench.run(target, PAUSE).hold()
    pids = await family(bench)
    await pausing.inject()
    await eventually(lambda: {condition_of(pid) for pid in pids} == {"paused"})
    await pausing.revert()
    assert {condition_of(pid) for pid in pids} == {"running"}
    await pausing.release(keep_open=True)

    killing = bench.run(target, KILL)
    (bench.folder / "pids").unlink()
    lease = await killing.inject()
    assert [hit.on for hit in lease.faults[0].hits] == [f"worker[0] (pid {pids[0]})"]
    assert {condition_of(pid) for pid in pids} == {"dead"}
    assert (await killing.revert()).leftovers == []
    again = await family(bench)
    assert {condition_of(pid) for pid in again} == {"running"}
    await killing.release()
    assert {condition_of(pid) for pid in again} == {"dead"}


async def test_a_crashed_process_is_restarted_but_a_killed_one_waits_for_rollback(bench):
    port = free_port()
    worker = {"command": [sys.executable, "-c", LISTENER, str(port)], "ready": f"127.0.0.1:{port}"}
    target = bench.target(processes={"worker": worker, "crasher": {"command": SLEEPER}})
    run = bench.run(target, KILL)
    await run.inject()

    for _ in range(2):
        before = await bench.pids(target, "crasher")
        os.kill(before[0], signal.SIGKILL)

        async def restarted(before=before):
            return await bench.pids(target, "crasher") not in (before, [None])

        await eventually(restarted)
    assert await bench.pids(target) == [None]
    await run.revert()
    socket.create_connection(("127.0.0.1", port)).close()


async def test_the_same_seed_makes_the_same_picks(bench):
    target = bench.target(processes={"worker": {"command": SLEEPER, "replicas": 6}})

    async def picks(seed):
        run = bench.run(target, {**PAUSE, "count": 2}, PAUSE, seed=seed)
        lease = await run.inject()
        await run.release(keep_open=True)
        return [hit.on.split()[0] for fault in lease.faults for hit in fault.hits]

    first = await picks(7)
    assert len(set(first)) == 3
    assert await picks(7) == first
    assert await picks(8) != first


async def test_a_replica_gets_its_number_and_not_the_injectors_token(bench):
    script = 'echo "$0 $MINE $SHARED ${DRILLYARD_INJECTOR_TOKEN:-none}" > out{replica}; exec sleep 600'
    worker = {"command": ["sh", "-c", script, "w{replica}"], "replicas": 2, "env": {"MINE": "m{replica}", "a.b": "c"}}
    target = bench.target(processes={"worker": worker}, env={"SHARED": "s"})
    await bench.run(target, KILL).hold()

    out = bench.folder / "out1"
    assert await eventually(lambda: out.exists() and out.read_text()) == "w1 m1 s none\n"


async def test_a_target_that_cannot_start_is_refused_with_its_scrubbed_log(bench):
    worker = {"command": ["sh", "-c", "echo no database at $DSN; exit 3"], "ready": f"127.0.0.1:{free_port()}"}
    target = bench.target({"DSN": "hunter2-secret"}, processes={"worker": worker}, env={"DSN": "${DSN}"})

    with pytest.raises(Refused, match=r"(?s)worker\[0\] exited with status 3.*no database at \*\*\*"):
        await bench.run(target, KILL).hold()
    assert target.name not in [claim.target for claim in (await bench.client.status()).claims]


async def test_a_ready_address_that_a_stranger_answers_is_refused(bench):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        worker = {"command": SLEEPER, "ready": f"127.0.0.1:{stranger.getsockname()[1]}"}
        with pytest.raises(Refused, match="another program already accepts"):
            await bench.run(bench.target(processes={"worker": worker}), KILL).hold()


async def test_a_process_that_does_not_come_back_is_a_leftover(bench):
    port = free_port()
    command = ["sh", "-c", 'test ! -e broken || exit 9; exec "$@"', "-", sys.executable, "-c", LISTENER, str(port)]
    run = bench.run(bench.target(processes={"worker": {"command": command, "ready": f"127.0.0.1:{port}"}}), KILL)
    await run.inject()
    (bench.folder / "broken").touch()

    (leftover,) = (await run.revert()).leftovers
    assert "kill of process worker[0]" in leftover and "exited with status 9" in leftover
    (bench.folder / "broken").unlink()
    await run.release()
    assert not [each for each in (await bench.client.status()).leftovers if run.ticket.drill.target_name + " " in each]


@pytest.mark.parametrize("restart", ["echo $$ > worker.pid; exec sleep 600", "sleep 600 & echo $! > worker.pid"])
async def test_a_pidfile_process_is_killed_and_restarted_by_its_command(bench, outsider, restart):
    original = outsider()
    target = bench.target(processes={"worker": {"pidfile": "worker.pid", "restart": ["sh", "-c", restart]}})
    run = bench.run(target, KILL)
    await run.inject()
    assert original.wait(60) == -signal.SIGKILL

    assert await run.release() == []
    restarted = int((bench.folder / "worker.pid").read_text())
    assert restarted != original.pid and condition_of(restarted) == "running"
    os.kill(restarted, signal.SIGKILL)


@pytest.mark.parametrize("fault", [KILL, PAUSE])
async def test_a_process_that_someone_replaced_is_left_alone(bench, outsider, fault):
    original = outsider()
    run = bench.run(bench.target(processes={"worker": {"pidfile": "worker.pid", "restart": ["touch", "ran"]}}), fault)
    await run.inject()
    original.kill()
    original.wait()
    successor = outsider()
    successor.send_signal(signal.SIGSTOP)
    await eventually(lambda: condition_of(successor.pid) == "paused")

    assert (await run.revert()).leftovers == []
    assert condition_of(successor.pid) == "paused"
    assert not (bench.folder / "ran").exists()


async def test_a_stale_or_senseless_pidfile_hits_nothing(bench, outsider):
    stranger, pidfile = outsider(), bench.folder / "worker.pid"
    os.utime(pidfile, (time.time() - 3600,) * 2)
    run = bench.run(bench.target(processes={"worker": {"pidfile": "worker.pid"}}), PAUSE)
    cases = [(None, "is stale"), ("0", "never signalled"), ("-1", "never signalled"), ("many", "does not hold a pid")]

    for attempt, (content, reason) in enumerate([*cases, (str(bench.host.pid), "never signalled")], 1):
        if content:
            pidfile.write_text(content)
        lease = await run.inject(attempt)
        assert lease.faults[0].count == 0
        assert reason in lease.detail
    assert condition_of(stranger.pid) == "running"


async def test_a_process_that_may_not_be_signalled_is_no_hit_and_no_leftover(tmp_path, outsider, monkeypatch):
    def denied(*_):
        raise PermissionError

    stranger, files = outsider(), Bench(Host(tmp_path), tmp_path)
    run = files.run(files.target(processes={"worker": {"pidfile": "worker.pid"}}), PAUSE)
    monkeypatch.setattr(Identity, "send", denied)

    async with in_process(files.host) as injector:
        lease = await patiently(injector.inject, wire.Inject(ticket=run.ticket, fence=run.fence))

    assert (lease.faults[0].count, lease.leftovers) == (0, [])
    assert f"may not signal pid {stranger.pid}" in lease.detail


@pytest.mark.parametrize("difference", [{"started": 1}, {"boot": "an earlier boot"}])
def test_a_reused_pid_is_not_signalled(outsider, difference):
    stranger = outsider()
    real = Identity.of(stranger.pid)

    dataclasses.replace(real, **difference).send(signal.SIGKILL)
    real.send(signal.SIGTERM)

    assert stranger.wait(60) == -signal.SIGTERM
    assert not real.alive() and not psutil.pid_exists(stranger.pid)


async def test_a_kept_target_outlives_its_runs_and_is_replaced_when_its_values_change(bench):
    content = {"name": "kept", "processes": {"worker": {"command": SLEEPER, "env": {"V": "${V}"}}}}
    target = bench.target({"V": "first-value"}, **content)
    await bench.client.open("kept")
    (first,) = await bench.pids(target)
    await (await bench.run(target, PAUSE).hold()).release()
    assert await bench.pids(target) == [first]

    bench.target({"V": "second-value"}, **content)
    await bench.run(target, PAUSE).hold()

    (second,) = await bench.pids(target)
    assert condition_of(first) == "dead"
    await eventually(lambda: psutil.Process(second).environ().get("V") == "second-value")
