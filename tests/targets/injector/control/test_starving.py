"""Faults on a process's signals, processor, memory, files, disk, clock and lookups, as the process itself sees them."""

import asyncio
import json
import os
import resource
import signal
import sys
import time

import psutil
import pytest

from drillyard.targets.injector.control.sweep import sweep
from drillyard.targets.injector.tracing import vdso
from support.injector import condition_of, eventually
from support.programs import program

REPORTING = """
import ctypes, json, os, signal, socket, struct, subprocess, sys, threading, time
def look():
    {}
print("ready", flush=True)
while True:
    try:
        seen = look()
    except OSError as error:
        seen = error.strerror
    print(json.dumps(seen), flush=True)
    time.sleep(0.02)
"""


async def start(bench, look, fault, *, before=(), **more):
    """Gives the run, and a function for what `look` last returned."""
    command = [*map(str, before), sys.executable, "-S", "-c", REPORTING.replace("{}", look)]
    target = bench.target(processes={"worker": {"command": command, "ready": {"log": "ready"}}}, **more)
    run, log = (
        bench.run(target, {"process": "worker", **fault}),
        bench.host.state / "logs" / target.name / "worker.0.log",
    )

    def seen():
        lines = log.read_text().split("\n")[:-1]
        return None if lines[-1] == "ready" else json.loads(lines[-1])

    await run.hold()
    await eventually(seen)
    [run.pid] = await bench.pids(target)
    return run, seen


WRITE = "open('data', 'w').close(); file = open('data', 'wb', 0); file.write(b'x'); file.close(); return 'fine'"
SEEN = {
    "disk_full": (WRITE, {}, "No space left on device"),
    "open_files": (
        "[it.close() for it in [socket.socket() for _ in range(5)]]; return 'fine'",
        {},
        "Too many open files",
    ),
    "clock": (
        "return 'late' if time.time() > os.stat('/proc/self/fd/1').st_mtime + 7000 else 'fine'",
        {"offset": "2h"},
        "late",
    ),
}


@pytest.mark.parametrize("intercept", [False, True], ids=["plain", "intercepted"])
@pytest.mark.parametrize("kind", SEEN)
async def test_the_process_meets_the_fault_until_the_rollback(bench, kind, intercept):
    look, settings, symptom = SEEN[kind]
    run, seen = await start(bench, look, {"kind": kind, **settings}, intercept=intercept)
    assert seen() == "fine"
    await run.inject()
    await eventually(lambda: seen() == symptom)
    await run.hits(1)
    assert (await run.revert()).leftovers == []
    await eventually(lambda: seen() == "fine")
    assert condition_of(run.pid) == "running" and not vdso.is_diverted(run.pid)


@pytest.mark.parametrize("kind", SEEN)
async def test_a_sweep_leaves_nothing_after_everything_was_killed(own, kind):
    look, settings, symptom = SEEN[kind]
    run, seen = await start(own, look, {"kind": kind, **settings})
    await run.inject()
    await eventually(lambda: seen() == symptom)
    await run.stop_renewing()
    tracers = [it for it in psutil.Process(own.host.pid).children() if "tracer" in " ".join(it.cmdline())]
    await own.host.kill_both()
    for tracer in tracers:
        tracer.kill()
    if tracers:
        await eventually(lambda: seen() == "fine")
    assert await asyncio.to_thread(sweep, own.host.state, stop_processes=False) == []
    await eventually(lambda: seen() == "fine")
    assert not vdso.is_diverted(run.pid) and condition_of(run.pid) == "running"
    assert resource.prlimit(run.pid, resource.RLIMIT_NOFILE)[0] > 100


async def test_a_full_disk_spares_other_folders_and_says_so(bench):
    run, seen = await start(bench, WRITE, {"kind": "disk_full", "path": "other"})
    lease = await run.inject()
    assert "wrote to no file that the fault covers" in lease.detail
    written = (bench.folder / "data").stat().st_mtime_ns
    await eventually(lambda: (bench.folder / "data").stat().st_mtime_ns > written)
    assert (seen(), (await run.renew()).faults[0].count) == ("fine", 0)


@pytest.mark.parametrize("offset", [7200, -7200])
async def test_under_a_stepped_clock_waits_keep_their_length_and_children_see_the_step(bench, offset):
    look = (
        "libc, began, semaphore = ctypes.CDLL(None), time.monotonic(), ctypes.create_string_buffer(32); "
        "libc.sem_timedwait(semaphore, struct.pack('qq', *divmod(time.time_ns() + 10**8, 10**9))); "
        "time.sleep(0.05); threading.Event().wait(0.05); "
        "return [time.time(), int(subprocess.check_output(['date', '+%s'])), libc.time(None), time.monotonic() - began]"
    )
    run, seen = await start(bench, look, {"kind": "clock", "offset": f"{offset}s"})
    await run.inject()

    def all_off_by(seconds):
        *times, waited = seen()
        return all(abs(each - time.time() - seconds) < 600 for each in times) and 0.2 <= waited < 600

    await eventually(lambda: all_off_by(offset))
    await run.revert()
    await eventually(lambda: all_off_by(0))


NAME_SERVER = """
import socket, sys, os
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
if os.fork():
    os.execv(sys.argv[1], sys.argv[1:])
while True:
    query, client = server.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    answer = bytes.fromhex("c00c00010001000000000004 7f000009") * question.endswith(b"\\0\\1\\0\\1")
    server.sendto(query[:2] + b"\\x81\\x80\\0\\1\\0" + bytes([bool(answer)]) + bytes(4) + question + answer, client)
"""


async def test_a_process_that_opens_nothing_is_not_hit_by_running_out_of_descriptors(bench):
    run, seen = await start(bench, "return time.monotonic()", {"kind": "open_files"})
    await run.inject()
    first = seen()
    await eventually(lambda: seen() > first + 0.2)
    lease = await run.revert()
    assert lease.faults[0].count == 0 and "never needed a descriptor" in lease.detail


@pytest.mark.parametrize(("name", "delay"), [("bank", None), ("bank.t*", "300ms")])
async def test_the_lookup_of_one_name_fails_or_is_slow(bench, name, delay):
    (bench.folder / "resolv.conf").write_text("nameserver 127.0.0.1\nsearch test\n")
    script = f'{program("ip")} link set lo up && mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
    own_network = [program("unshare"), "-rmn", "sh", "-c", script, "sh", sys.executable, "-S", "-c", NAME_SERVER]
    look = (
        "socket.getaddrinfo('bank.example', 80); began = time.monotonic(); "
        "return [socket.getaddrinfo('bank', 80)[0][4][0], time.monotonic() - began >= 0.3]"
    )
    run, seen = await start(bench, look, {"kind": "dns", "name": name, "delay": delay}, before=own_network)
    await run.inject()
    await eventually(lambda: seen() == (["127.0.0.9", True] if delay else "Temporary failure in name resolution"))
    assert {hit.on for hit in (await run.hits(2)).hits} <= {f"worker[0] (lookup of bank{it})" for it in ("", ".test")}
    await run.revert()
    await eventually(lambda: seen() == ["127.0.0.9", False])


async def test_a_hit_does_not_hide_that_a_fault_took_too_few_replicas(bench):
    command = [sys.executable, "-S", "-c", REPORTING.replace("{}", WRITE)]
    target = bench.target(processes={"worker": {"command": command, "ready": {"log": "ready"}, "replicas": 2}})
    run = bench.run(target, {"kind": "disk_full", "process": "worker", "count": 2})
    await run.hold()
    first, _ = await bench.pids(target)
    os.kill(first, signal.SIGKILL)
    await run.inject()
    await run.hits(1)
    assert "it hit only 1 of 2 replicas" in (await run.revert()).detail


async def test_a_busy_process_is_held_to_its_share(bench):
    look = "began = time.process_time(); [0 for _ in iter(lambda: time.process_time() < began + 0.1, False)]; return 1"
    run, _ = await start(bench, look, {"kind": "cpu", "share": "10%"})
    await run.inject()
    process, began = psutil.Process(run.pid), time.monotonic()
    before = sum(process.cpu_times()[:2])
    await run.hits(3)
    # A busy machine can only lower this.
    assert (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began) < 0.4
    await run.revert()
    assert condition_of(run.pid) == "running"


async def test_a_process_is_killed_only_once_it_outgrows_its_limit(bench):
    look = "os.path.exists('grow') and (os.remove('grow'), setattr(look, 'kept', b'x' * 80_000_000)); return 1"
    run, _ = await start(bench, look, {"kind": "memory", "limit": "60MB"})
    assert "never reached 60MB" in (await run.inject()).detail
    (bench.folder / "grow").touch()
    assert "killed at" in (await run.hits(1)).hits[0].on
    lease = await run.revert()
    assert (condition_of(run.pid), lease.detail, lease.leftovers) == ("dead", "", [])


@pytest.mark.parametrize("intercept", [False, True], ids=["plain", "intercepted"])
async def test_sigterm_comes_once_and_the_rollback_lets_the_process_finish(bench, intercept):
    look = (
        "signal.signal(signal.SIGTERM, lambda *_: open('signals', 'a').write('x')); "
        "return not os.path.exists('exit') or os.rename('exit', 'finished') or sys.exit()"
    )
    run, _ = await start(bench, look, {"kind": "terminate", "grace": "10m"}, intercept=intercept)
    await run.inject()
    await eventually((bench.folder / "signals").exists)
    await run.client.lift(run.fence, [])
    (bench.folder / "exit").touch()
    assert (await run.revert()).leftovers == []
    assert (bench.folder / "finished").exists() and (bench.folder / "signals").read_text() == "x"
    assert condition_of(run.pid) == "dead"


async def test_a_process_that_ignores_sigterm_is_killed_and_comes_back_after_a_crash_of_the_injector(own):
    run, _ = await start(
        own, "signal.signal(signal.SIGTERM, signal.SIG_IGN); return 1", {"kind": "terminate", "grace": "1s"}
    )
    await run.inject(renewing=False)
    os.kill(own.host.pid, signal.SIGKILL)
    await eventually(lambda: not list((own.host.state / "journal").iterdir()))
    assert condition_of(run.pid) == "dead"
    os.kill((await eventually(own.client.status)).targets[0].processes[0].pid, signal.SIGKILL)


async def test_a_command_is_told_the_pids_of_each_process(bench):
    tell = ["sh", "-c", "echo $DRILLYARD_PIDS_WEB_WORKER > pids"]
    processes = {"web-worker": {"command": ["sleep", "600"], "replicas": 2}}
    target = bench.target(processes=processes, commands={"tell": {"inject": tell, "undo": ["true"]}})
    await bench.run(target, {"kind": "command", "name": "tell"}).inject()
    assert list(map(int, (bench.folder / "pids").read_text().split())) == await bench.pids(target, "web-worker")
