"""Runs one of the target's `commands`."""

import asyncio

from drillyard.errors import Unavailable
from drillyard.records.evidence import Hit
from drillyard.spec.faults import CommandFault
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.control.journal import (
    INJECT_GRACE,
    RunUndo,
)
from drillyard.targets.injector.faults.host.base import Context, HostFault
from drillyard.targets.injector.proxy.message import Peer

_VERIFY_EVERY = 0.25


class Order(HostFault):
    """One of the target's `commands`."""

    def __init__(self, fault: CommandFault, context: Context) -> None:
        super().__init__(context)
        self.fault = fault
        self._command = context.site.target.live.commands[fault.name]
        self._fired = False
        self._verifying: asyncio.Task[bool] | None = None

    async def quiet(self) -> None:
        if self._work:
            await asyncio.wait(self._work, timeout=INJECT_GRACE)
        if unfinished := [*self._work, *filter(None, [self._verifying])]:
            for task in unfinished:
                task.cancel()
            await asyncio.wait(unfinished)

    async def _apply(self) -> bool:
        return await self._run({}, None)

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        if self._fired:
            return False
        self._fired = True
        host = f"[{peer.host}]" if ":" in peer.host else peer.host
        told = {
            "DRILLYARD_CLIENT_ADDRESS": f"{host}:{peer.port}",
            "DRILLYARD_CLIENT_HOST": peer.host,
            "DRILLYARD_CLIENT_PORT": str(peer.port),
            "DRILLYARD_JOB_ID": write.job or "",
        }
        return await self._run(told, write)

    async def _run(self, told: dict[str, str], write: Hit | None) -> bool:
        if self._ended:
            return False
        command, target, debt = self._command, self._context.site.target, self._new_debt()
        told = {"DRILLYARD_RUN_ID": self._context.fence.run_id, **told}

        def record(running: Identity, mark: str) -> None:
            undo = Launch.of(target, command.undo, told)
            debt.write(
                self._entry(str(self.fault), RunUndo(undo=undo, timeout=command.timeout, running=running, mark=mark))
            )

        try:
            await launching.run(Launch.of(target, command.inject, told), command.timeout, record=record)
        except Unavailable as error:
            self._context.on_miss(f"its inject failed: {error}")
            return False
        if command.verify is None:
            self._context.on_miss("it has no `verify`, so nothing shows that it hit")
            return False
        verify = Launch.of(target, command.verify, told)
        if await self._verified(verify, write):
            return True
        if not self._ended:
            self._verifying = asyncio.create_task(self._keep_verifying(verify, write))
        return False

    async def _verified(self, verify: Launch, write: Hit | None) -> bool:
        if self._ended:
            return False
        try:
            await launching.run(verify, self._command.timeout)
        except Unavailable as error:
            self._context.on_miss(f"its verify failed: {error}")
            return False
        self._context.on_miss("")
        self._hit(str(self.fault), write)
        return True

    async def _keep_verifying(self, verify: Launch, write: Hit | None) -> bool:
        """Some faults take a while to show."""
        while not self._ended:
            await asyncio.sleep(_VERIFY_EVERY)
            if await self._verified(verify, write):
                return True
        return False
