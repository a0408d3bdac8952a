"""Freezes containers until the rollback."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from drillyard.errors import Unavailable
from drillyard.spec.faults import host
from drillyard.targets.injector.backends.container.engine import Container, NoSuchContainer
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.containers.running import running
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken


class Unpause(Undo):
    kind: Literal["unpause_container"] = "unpause_container"
    container: Container

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        # To unpause a running container is an error.
        with suppress(NoSuchContainer):
            if (await asyncio.to_thread(self.container.inspect))["State"]["Paused"]:
                await asyncio.to_thread(self.container.do, "unpause")


class Pause(ReplicaFault[host.Pause]):
    undo_model = Unpause
    client_fate = "freezes"
    undone_at_once = True

    async def _act(self, taken: Taken) -> None:
        process, _ = await running(taken, will_stop=False)
        container = process.container
        await asyncio.to_thread(taken.entry.write, f"pause of container {container.name}", Unpause(container=container))
        await asyncio.to_thread(container.do, "pause")
        if not (await process.state())["Paused"]:
            raise Unavailable(f"its engine does not show container {container.name} as paused")
        self._struck(taken, f"container {container.name}")
