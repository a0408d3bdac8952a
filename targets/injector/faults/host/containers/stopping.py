"""Kills, terminates and restarts containers. A restart policy ignores such a stop, so the undo starts them again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from drillyard.errors import Unavailable
from drillyard.spec.faults import host
from drillyard.targets.injector.backends.container.replicas import ContainerProcess
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.containers.running import running
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken, always, end_of_grace
from drillyard.targets.injector.faults.host.rolling import Rolling

_LOOK_EVERY, _DIES_WITHIN = 0.1, 30.0


class StartContainer(Undo):
    kind: Literal["start_container"] = "start_container"
    process: ContainerProcess
    started: str
    """When the life that the fault ends began. A later one is left alone."""
    grace: float
    signalled_at: float

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await self.see_out(always)
        await self.process.start_again()

    async def see_out(self, lasts: Callable[[float], Awaitable[bool]]) -> None:
        limit = end_of_grace(self.signalled_at, self.grace)
        while (state := await self.process.state())["Running"] and state["StartedAt"] == self.started:
            if time.monotonic() > limit + _DIES_WITHIN:
                raise Unavailable(f"container {self.process.container.name} still runs {_DIES_WITHIN:g}s after SIGKILL")
            if time.monotonic() >= limit:
                await asyncio.to_thread(self.process.container.signal, "SIGKILL")
            if not await lasts(_LOOK_EVERY):
                return

    def scrub(self, text: str) -> str:
        return self.process.launch.scrub(text)


async def _record(taken: Taken, fault: str, grace: float) -> tuple[StartContainer, str]:
    """Also gives the signal with which the container asks to be stopped."""
    process, about = await running(taken, will_stop=True)
    undo = StartContainer(process=process, started=about["State"]["StartedAt"], grace=grace, signalled_at=time.time())
    await asyncio.to_thread(taken.entry.write, f"{fault} of container {process.container.name}", undo)
    return undo, str(about["Config"].get("StopSignal") or "SIGTERM")


class Kill(ReplicaFault[host.Kill]):
    undo_model = StartContainer
    client_fate = "dies"

    async def _act(self, taken: Taken) -> None:
        undo, _ = await _record(taken, self.spec.kind, 0.0)
        await undo.see_out(always)
        self._struck(taken, f"container {undo.process.container.name}")


class Terminate(ReplicaFault[host.Terminate | host.Restart]):
    undo_model = StartContainer
    client_fate = "unknown"

    async def _act(self, taken: Taken) -> None:
        undo, stop_signal = await _record(taken, self.spec.kind, self.spec.grace)
        await asyncio.to_thread(undo.process.container.signal, stop_signal)
        self._struck(taken, f"stop signal to container {undo.process.container.name}")
        self._watch(taken, undo.see_out(taken.lasts))


class RollingRestart(Rolling, Terminate):
    pass
