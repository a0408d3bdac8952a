"""A command's use of the local stack: joining it, starting what is missing, and stopping it if it leaves last."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from drillyard.errors import DrillyardError, Invalid, Unavailable
from drillyard.settings import Settings
from drillyard.stack import ports
from drillyard.stack.cache import PACKAGES, cache_folder, server_program
from drillyard.stack.home import Home, Plan
from drillyard.stack.launching import PYTHON
from drillyard.stack.notices import Notify
from drillyard.stack.servers import Launch
from drillyard.stack.services import PROCESSES, SERVER_USERS, SERVERS, SUPERVISED
from drillyard.stack.stopping import stop
from drillyard.stack.supervisor import clear_injector
from drillyard.system.locks import holding, locked

START_WITHIN = 120.0
_FAILED_STARTS = 3
_FINISHING_WITHIN = 20.0
_ADDRESS_VARIABLES = {f"DRILLYARD_STACK_{name.upper()}": name for name in SERVERS}
_PORT_PREFIX = "DRILLYARD_PORT_"
_PASSWORD_VARIABLE = "DRILLYARD_STACK_POSTGRES_PASSWORD"


class StackDown(Unavailable):
    """The local stack is not running, and the caller asked that it not be started."""


def is_up(home: Home) -> bool:
    """True also where the supervisor was killed and its services live on."""
    return any(home.running(name) for name in ("supervisor", *SUPERVISED))


def is_supplied(variable: str) -> bool:
    return variable.startswith(_PORT_PREFIX) or variable in (*_ADDRESS_VARIABLES, _PASSWORD_VARIABLE)


class LocalStack:
    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.home = Home(settings.home)
        self.unfinished: list[str] = []
        """The runs that the evidence lists as going on, as this command leaves."""
        self._settings = settings
        self._notify = notify
        self._used = False

    @asynccontextmanager
    async def joined(self, services: Sequence[str], *, start: bool = True) -> AsyncIterator[Plan]:
        """Yields as soon as the services have been asked for; `ready` waits for them."""
        if not start and not (is_up(self.home) and set(services) <= set(self.home.plan().wanted)):
            raise StackDown(f"the local stack in {self.home.root} is not running. Start it with `drillyard up`.")
        self.home.make()
        await self._fetch(services)
        with ExitStack() as membership:
            async with holding(self.home.gate):
                membership.enter_context(locked(self.home.clients, shared=True))
                started_here = not is_up(self.home)
                plan = self._want(services)
            watch = asyncio.create_task(self._restart_supervisor_if_dead())
            try:
                yield plan
            finally:
                watch.cancel()
                await asyncio.wait([watch])
                membership.close()
                await self._leave(never_started=started_here and not self._used)

    async def ready(self, services: Iterable[str]) -> None:
        plan, deadline = self.home.plan(), time.monotonic() + START_WITHIN
        waiting = {name: self.home.failures(name) for name in services}
        while waiting := {name: failures for name, failures in waiting.items() if not self._accepts(name, plan)}:
            if not self.home.plan().wanted:
                raise Unavailable("the local stack was shut down while it was starting")
            for name, failures in waiting.items():
                if self.home.failures(name) >= failures + _FAILED_STARTS or time.monotonic() > deadline:
                    raise Unavailable(f"the local stack's {name} service failed to start. {self.home.log_tail(name)}")
            await asyncio.sleep(0.03)
        self._used = True

    async def supply(self, target: str, variables: Iterable[str]) -> dict[str, str]:
        """The values of those of a target's variables that the stack provides, with their servers running."""
        names = {name for name in variables if not os.environ.get(name)}
        servers = [server for name, server in _ADDRESS_VARIABLES.items() if name in names]
        await self._fetch(servers)
        async with self.changing() as plan:
            values = {_PASSWORD_VARIABLE: plan.password} if _PASSWORD_VARIABLE in names else {}
            for name in sorted(name for name in names if name.startswith(_PORT_PREFIX)):
                if (key := f"{target}/{name}") not in plan.target_ports:
                    plan.target_ports[key] = _new_port(plan)
                values[name] = str(plan.target_ports[key])
            _add(plan, servers)
        await self.ready(servers)
        return values | {name: plan.address(server) for name, server in _ADDRESS_VARIABLES.items() if name in names}

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[Plan]:
        async with holding(self.home.gate):
            plan = self.home.plan()
            yield plan
            self.home.save(plan)

    async def _fetch(self, services: Iterable[str]) -> None:
        for name in services:
            if name in PACKAGES and not self.home.running(name):
                await asyncio.to_thread(server_program, name, cache_folder(self._settings.cache))

    def _want(self, services: Sequence[str]) -> Plan:
        plan = self.home.plan()
        if not is_up(self.home):
            plan.clear_wanted()
            plan.cache, plan.task_queue = str(cache_folder(self._settings.cache)), self._settings.task_queue
        if "guardian" in services and "guardian" not in plan.wanted:
            self._notify(f"Starting the local stack in {self.home.root}")
            plan.target_ports = _still_free(plan.target_ports)
        _add(plan, services)
        self.home.save(plan)
        self._ensure_supervisor()
        return plan

    def _ensure_supervisor(self) -> None:
        if self.home.running("supervisor"):
            return
        command = [*PYTHON, "drillyard.stack.supervisor", str(self.home.root)]
        with self.home.log("supervisor").open("ab") as output:
            if Launch(command, self.home.folder, dict(os.environ)).start(output).wait():
                raise Unavailable(f"the local stack failed to start. {self.home.log_tail('supervisor')}")

    async def _restart_supervisor_if_dead(self) -> None:
        while True:
            await asyncio.sleep(1)
            if self.home.exists() and not self.home.running("supervisor"):
                async with holding(self.home.gate):
                    if self.home.plan().wanted:
                        self._ensure_supervisor()

    async def _leave(self, *, never_started: bool) -> None:
        deadline = time.monotonic() + _FINISHING_WITHIN
        while self.home.exists():
            async with holding(self.home.gate):
                plan = self.home.plan()
                if not self.home.unused():
                    return
                if never_started or "temporal" not in plan.wanted:
                    await asyncio.to_thread(shut_down, self.home)
                    return
                from drillyard.stack.idleness import PendingWork, pending_work

                self._ensure_supervisor()
                try:
                    pending = await pending_work(plan, self.unfinished)
                except DrillyardError:
                    pending = PendingWork("its services answer again and have no work left", long_running=False)
                if pending is None:
                    await asyncio.to_thread(shut_down, self.home)
                    return
            if pending.long_running or time.monotonic() > deadline:
                self._notify(f"The local stack will keep running until {pending.until}")
                return
            await asyncio.sleep(0.1)

    def _accepts(self, name: str, plan: Plan) -> bool:
        return self.home.running(name) is not None and ports.accepts(plan.ports[name])


def shut_down(home: Home) -> None:
    """Stops everything. The caller holds the gate."""
    with suppress(Invalid):  # Even a damaged plan must not keep a stack up.
        if (plan := home.plan()).wanted:
            plan.clear_wanted()
            home.save(plan)
    stop({"supervisor": home.running("supervisor")})
    # What is still on record was orphaned by a killed supervisor.
    stop({name: home.running(name) for name in SERVER_USERS})
    if home.recorded("guardian"):
        clear_injector(home)
    stop({name: home.running(name) for name in SERVERS})
    for name in ("supervisor", *SUPERVISED):
        home.forget(name)


def _add(plan: Plan, services: Iterable[str]) -> None:
    """A service keeps its port from one start to the next, unless another program has taken it meanwhile."""
    for service in services:
        if service not in plan.wanted:
            plan.wanted.append(service)
            for name in (service, *PROCESSES[service].extra_ports):
                if name not in plan.ports or not ports.is_free(plan.ports[name]):
                    plan.ports[name] = _new_port(plan)


def _still_free(assigned: Mapping[str, int]) -> dict[str, int]:
    return {name: port for name, port in assigned.items() if ports.is_free(port)}


def _new_port(plan: Plan) -> int:
    taken = {*plan.ports.values(), *plan.target_ports.values()}
    while (port := ports.pick(Path(plan.cache))) in taken:
        continue
    return port
