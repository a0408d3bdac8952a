"""A real guardian and injector in a folder of their own, driven as a worker drives them."""

import asyncio
import contextlib
import inspect
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from drillyard.errors import Unavailable
from drillyard.records.wire import Fence, Ticket
from drillyard.spec.drill import Drill
from drillyard.spec.registry import Registry
from drillyard.spec.target import Target
from drillyard.targets.injector.control.client import InjectorClient
from drillyard.targets.injector.control.service import Injector
from drillyard.targets.injector.control.sweep import sweep
from drillyard.targets.injector.control.waiting import StillWorking
from drillyard.targets.injector.state import State
from support.servers import free_port

TOKEN = "a-token-for-tests"
SLEEPER = ["sleep", "600"]
_numbers = itertools.count()


async def eventually(condition, within=90):
    """Gives the first true value of `condition()`, which may be async. An injector that is down counts as false."""
    deadline = time.monotonic() + within
    while True:
        with contextlib.suppress(Unavailable):
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
        assert time.monotonic() < deadline, f"waited {within} s for {condition}"
        await asyncio.sleep(0.02)


def condition_of(pid):
    try:
        status = psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return "dead"
    return {"stopped": "paused", "zombie": "dead"}.get(status, "running")


def flag_command(name="flag", **more):
    """A command fault that is on while the file `name` exists."""
    return {"inject": ["touch", name], "undo": ["rm", "-f", name], "verify": ["test", "-e", name], **more}


class Host:
    def __init__(self, folder, *arguments):
        self.state, self.registry = folder / "state", folder / "registry"
        self.address = f"127.0.0.1:{free_port()}"
        self.log = folder / "injector.log"
        self.arguments = arguments
        self.guardian = None

    def start(self):
        command = [sys.executable, "-m", "drillyard.targets.injector", "--state", self.state]
        command += ["--registry", self.registry, "--listen", self.address, *self.arguments]
        with open(self.log, "ab") as log:
            environment = os.environ | {"DRILLYARD_INJECTOR_TOKEN": TOKEN}
            self.guardian = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        return self

    @property
    def pid(self):
        return int((self.state / "injector.pid").read_text())

    async def kill_both(self):
        injector = self.pid
        self.guardian.kill()
        self.guardian.wait()
        os.kill(injector, signal.SIGKILL)
        await eventually(lambda: condition_of(injector) == "dead")

    def stop(self):
        self.guardian.terminate()
        return self.guardian.wait(120)

    def close(self):
        if self.guardian and self.stop() != 0:
            sweep(self.state, stop_processes=True)


@contextlib.asynccontextmanager
async def in_process(host):
    """The injector's service with no guardian and no API, for a test that must stand in for a clock or the kernel."""
    State(host.state).prepare()
    injector = Injector(State(host.state), Registry(host.registry))
    await injector.start()
    try:
        yield injector
    finally:
        assert await injector.stop() == []


async def patiently(operation, request):
    while True:
        with contextlib.suppress(StillWorking):
            return await operation(request)


class Bench:
    """One test's folder, client and targets, on a host that it may share."""

    def __init__(self, host, folder: Path):
        self.host, self.folder = host, folder
        self.client = InjectorClient(host.address, TOKEN)
        self.runs = []

    def target(self, variables=None, **content):
        probes = {"one": {"command": ["echo", "1"]}} | content.pop("probes", {})
        content = {"name": f"t{next(_numbers)}", "probes": probes, "folder": str(self.folder), **content}
        target = Target.model_validate(content)
        Registry(self.host.registry).put(target, variables or {})
        return target

    def run(self, target, *faults, duration="10m", seed=1, stages=1, **more):
        stages = [{"name": f"s{number}", "duration": duration, "faults": faults} for number in range(stages)]
        content = {"name": "d", "target": target, "load": "none", "steady_state": ["probe.one.last == 1"], **more}
        drill = Drill.model_validate({**content, "stages": stages}).by_reference()
        self.runs.append(Run(self.client, Ticket(run_id=f"r{next(_numbers)}", drill=drill, seed=seed, job_prefix="j")))
        return self.runs[-1]

    async def pids(self, target, process="worker"):
        (found,) = [each for each in (await self.client.status()).targets if each.name == target.name]
        return [each.pid for each in found.processes if each.name == process]

    async def replaced(self, old_pid):
        async def answers():
            return (await self.client.status()).pid != old_pid

        await eventually(answers)

    async def close(self):
        for run in self.runs:
            await run.stop_renewing()
            with contextlib.suppress(Unavailable):
                await run.release()
        await self.client.aclose()


class Run:
    def __init__(self, client, ticket):
        self.client, self.ticket, self.id = client, ticket, ticket.run_id
        self.fence = self.fence_of()
        self._renewing = None

    def fence_of(self, attempt=1, stage=0):
        return Fence(run_id=self.id, stage=stage, attempt=attempt)

    async def claim(self):
        return await self.client.claim(self.ticket)

    async def hold(self):
        async def held():
            return (await self.claim()).state == "held"

        await eventually(held)
        return self

    async def inject(self, attempt=1, stage=0, renewing=True):
        await self.stop_renewing()
        await self.hold()
        self.fence = self.fence_of(attempt, stage)
        lease = await self.client.inject(self.ticket, self.fence, {})
        if renewing:
            self._renewing = asyncio.create_task(self._keep_renewing())
        return lease

    async def renew(self, seen=()):
        return await self.client.renew(self.fence, seen)

    async def hits(self, count):
        async def enough():
            (fault, *_) = (await self.renew()).faults
            return fault.count >= count and fault

        return await eventually(enough)

    async def lapsed(self):
        async def over():
            lease = await self.renew()
            return lease.state == "lapsed" and lease

        return await eventually(over)

    async def revert(self):
        return await self.client.revert(self.fence, [])

    async def release(self, keep_open=False):
        return await self.client.release(self.id, keep_open)

    async def stop_renewing(self):
        if self._renewing:
            self._renewing.cancel()
            await asyncio.wait([self._renewing])

    async def _keep_renewing(self):
        while True:
            with contextlib.suppress(Unavailable):
                await self.renew()
            await asyncio.sleep(0.3)
