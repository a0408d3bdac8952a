"""Faults on containers, through Podman's Docker API."""

import asyncio
import contextlib
import os
import uuid

import pytest

from drillyard.client.host_trials import remarks_on
from drillyard.spec.registry import resolve
from drillyard.targets.injector.control.sweep import sweep
from support.injector import eventually
from support.podman import running_podman

pytestmark = pytest.mark.frameworks
DRAINS = ["sh", "-c", 'trap "echo $0 >> drained; exit" TERM; while :; do sleep 0.05; done']


@pytest.fixture(scope="module")
def podman():
    with running_podman() as podman:
        yield podman


@pytest.fixture(scope="module")
def podman_with_cgroups():
    if os.geteuid():
        pytest.skip("pausing and limiting a container needs root, or cgroups v2")
    with running_podman(rootless=False) as podman:
        yield podman


def containers(bench, podman, command, replicas=1, options=()):
    stem = uuid.uuid4().hex[:8]
    names = [f"{stem}-{number + 1}" for number in range(replicas)]
    for name in names:
        podman.run(name, *command, *[name] * (command is DRAINS), options=options)
    process = {"container": f"{stem}-{{number}}", "replicas": replicas}
    return bench.target(processes={"worker": process}, env={"DOCKER_HOST": podman.host}), names


async def test_a_killed_container_is_started_by_a_sweep(own, podman):
    target, [name] = containers(own, podman, DRAINS)
    run = own.run(target, {"kind": "kill", "process": "worker"})
    assert (await run.inject(renewing=False)).faults[0].count == 1
    await own.host.kill_both()
    assert podman.state(name, "ExitCode") == "137"
    assert await asyncio.to_thread(sweep, own.host.state, stop_processes=False) == []
    assert podman.state(name) == "running"


async def test_a_container_that_ignores_sigterm_is_killed_after_its_grace(bench, podman):
    target, [name] = containers(bench, podman, ["sleep", "600"])
    run = bench.run(target, {"kind": "terminate", "process": "worker", "grace": "500ms"})
    await run.inject()
    await eventually(lambda: podman.state(name, "ExitCode") == "137")
    assert ((await run.revert()).leftovers, podman.state(name)) == ([], "running")


async def test_a_rolling_restart_lets_each_container_drain(bench, podman):
    target, names = containers(bench, podman, DRAINS, replicas=2)
    run = bench.run(target, {"kind": "restart", "process": "worker"})
    await run.inject()
    await run.hits(2)
    lease = await run.revert()
    assert (lease.leftovers, lease.detail, set(map(podman.state, names))) == ([], "", {"running"})
    assert set(names) <= set((podman.folder / "shared" / "drained").read_text().split())


async def test_a_container_that_would_be_deleted_is_left_alone(bench, podman):
    target, [name] = containers(bench, podman, ["sleep", "600"], options=["--rm"])
    run = bench.run(target, {"kind": "kill", "process": "worker"})
    remarks = [it async for it in remarks_on(run.ticket.drill.stages[0].faults[0], resolve(target, {}))]
    assert [it.is_fatal for it in remarks if "--rm" in it.text] == [True]
    lease = await run.inject()
    assert ("--rm" in lease.detail, lease.faults[0].count, podman.state(name)) == (True, 0, "running")


async def test_validate_agrees_with_the_engine_on_whether_it_can_pause(bench, podman):
    target, _ = containers(bench, podman, ["sleep", "600"])
    run = bench.run(target, {"kind": "pause", "process": "worker"})
    refused = any([it.is_fatal async for it in remarks_on(run.ticket.drill.stages[0].faults[0], resolve(target, {}))])
    assert (await run.inject()).faults[0].count == (not refused)
    assert (await run.revert()).leftovers == []


async def test_a_paused_container_goes_on_at_the_rollback(bench, podman_with_cgroups):
    target, [name] = containers(bench, podman := podman_with_cgroups, ["sleep", "600"])
    run = bench.run(target, {"kind": "pause", "process": "worker"})
    await run.inject()
    assert podman.state(name) == "paused"
    assert ((await run.revert()).leftovers, podman.state(name)) == ([], "running")


@pytest.mark.parametrize(
    ("fault", "script"),
    [
        ({"kind": "cpu", "share": "10%"}, "while :; do :; done"),
        (
            {"kind": "memory", "limit": "40MB"},
            "exec python3 -Sc 'import time\nwhile len(bytes(1) * 10**8): time.sleep(1)'",
        ),
    ],
    ids=["cpu", "memory"],
)
async def test_a_limit_is_met_and_then_lifted(bench, podman_with_cgroups, fault, script):
    target, [name] = containers(bench, podman := podman_with_cgroups, ["sh", "-c", script])
    run = bench.run(target, {"process": "worker", **fault})
    with contextlib.ExitStack() as stack:
        stack.callback(podman, "rm", "--force", "--time=0", name)
        await run.inject()
        await run.hits(1)
        assert ((await run.revert()).leftovers, podman.state(name)) == ([], "running")
        quota, memory = map(
            int, podman("inspect", "-f", "{{.HostConfig.CpuQuota}} {{.HostConfig.Memory}}", name).split()
        )
        assert quota <= 0 and not 0 < memory < 10**9
