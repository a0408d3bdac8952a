"""A container as one replica of a target's process."""

import asyncio
import time
from pathlib import Path
from typing import Any

from drillyard.errors import Unavailable
from drillyard.spec.model import Model
from drillyard.spec.processes import Ready
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.container.engine import Container
from drillyard.targets.injector.backends.process import readiness, sockets
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.proxy.message import Peer


def is_healthy(state: dict[str, Any]) -> bool:
    return bool((state.get("Health") or {}).get("Status") == "healthy")


class ContainerProcess(Model):
    container: Container
    ready: str | None
    check: Ready | None
    ready_within: float
    launch: Launch
    """Where a `ready` command runs."""
    was_healthy: bool = False
    """Its health check passed before the fault, so it must pass again."""

    def made(self, peer: Peer) -> bool:
        """Blocks. Whether the connection comes from it."""
        about = self.container.inspect(timeout=1.0)
        networks = (about["NetworkSettings"].get("Networks") or {}).values()
        if peer.host in (it.get(key) for it in networks for key in ("IPAddress", "GlobalIPv6Address")):
            return True
        # On the host's network, only its sockets tell.
        local = about["HostConfig"].get("NetworkMode") == "host" and self.container.host.startswith("unix:")
        root = Identity.of(about["State"]["Pid"]) if local and about["State"]["Pid"] else None
        return bool(root and sockets.owner({True: root}, peer.host, peer.port, peer.local_port))

    async def state(self) -> dict[str, Any]:
        return dict((await asyncio.to_thread(self.container.inspect))["State"])

    async def start_again(self) -> None:
        if not (await self.state())["Running"]:
            await asyncio.to_thread(self.container.do, "start")
        deadline = time.monotonic() + self.ready_within
        while not await self._is_ready():
            if time.monotonic() > deadline:
                asked = self.ready or self.check
                wanted = readiness.expectation(self.ready, self.check) if asked else "run and pass its health check"
                problem = f"container {self.container.name} did not {wanted} within {self.ready_within:g}s"
                raise Unavailable(self.launch.scrub(problem))
            await asyncio.sleep(0.1)

    async def _is_ready(self) -> bool:
        state = await self.state()
        if not state["Running"] or (self.was_healthy and not is_healthy(state)):
            return False
        if self.check:
            return await readiness.passes(self.check, self.launch, Path(), None)
        return self.ready is None or await readiness.accepts(self.ready)
