"""Runs one of the target's `commands`."""

import asyncio
from collections.abc import Callable
from typing import Literal

from drillyard.errors import Unavailable
from drillyard.records.evidence import Hit
from drillyard.spec.faults import CommandFault
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.backends.slots import owner_of, running_now
from drillyard.targets.injector.faults.host.base import HostContext, HostFault, Undo
from drillyard.targets.injector.proxy.message import Peer

_VERIFY_EVERY = 0.25


_INJECT_GRACE = 1.5
"""How long an inject command may go on once its fault is to be undone."""


class RunUndo(Undo):
    one_at_a_time = True

    kind: Literal["command"] = "command"
    undo: Launch
    timeout: float
    running: Identity
    """The inject command or, once that has ended, the last undo command."""
    mark: str

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await asyncio.to_thread(self._end_running_command)
        with self.undo.somewhere() as undo:
            await launching.run(undo, self.timeout, record=lambda started, mark: amend(running=started, mark=mark))

    def scrub(self, text: str) -> str:
        return self.undo.scrub(text)

    def _end_running_command(self) -> None:
        """Otherwise the undo could finish before the inject, which would leave the fault in place."""
        if not identity.wait_until(lambda: not self.running.alive(), _INJECT_GRACE):
            identity.end(self.running, self.mark)


class Command(HostFault[CommandFault]):
    undo_model = RunUndo
    client_fate = "unknown"

    def __init__(self, spec: CommandFault, context: HostContext) -> None:
        super().__init__(spec, context)
        self._command = context.target.live.commands[spec.name]
        self._fired = False
        self._verifying: asyncio.Task[bool] | None = None

    async def wait_until_idle(self) -> None:
        if self._work:
            await asyncio.wait(self._work, timeout=_INJECT_GRACE)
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
        variables = {
            "DRILLYARD_CLIENT_ADDRESS": f"{host}:{peer.port}",
            "DRILLYARD_CLIENT_HOST": peer.host,
            "DRILLYARD_CLIENT_PORT": str(peer.port),
            "DRILLYARD_JOB_ID": write.job or "",
        }
        client = await asyncio.to_thread(owner_of, self._context.slots, peer)
        pids = await asyncio.to_thread(running_now, [client] if client else [])
        return await self._run(
            variables | {"DRILLYARD_CLIENT_PID": "".join(str(it.pid) for it in pids.values())}, write
        )

    async def _run(self, variables: dict[str, str], write: Hit | None) -> bool:
        pids = await asyncio.to_thread(self._pids)
        if self._ended:
            return False
        command, target, entry = self._command, self._context.target, self._context.new_entry()
        variables = {"DRILLYARD_RUN_ID": self._context.run_id, **pids, **variables}

        def record(running: Identity, mark: str) -> None:
            undo = Launch.of(target, command.undo, variables).with_its_files()
            entry.write(str(self.spec), RunUndo(undo=undo, timeout=command.timeout, running=running, mark=mark))

        try:
            await launching.run(Launch.of(target, command.inject, variables), command.timeout, record=record)
        except Unavailable as error:
            self._context.on_miss(f"its `inject` command failed: {error}")
            return False
        if command.verify is None:
            self._context.on_miss("the target gives it no `verify` command, so nothing proves that it took effect")
            return False
        verify = Launch.of(target, command.verify, variables)
        if await self._verified(verify, write):
            return True
        if not self._ended:
            self._verifying = asyncio.create_task(self._keep_verifying(verify, write))
        return False

    def _pids(self) -> dict[str, str]:
        """Blocks."""
        running = running_now(self._context.slots)
        return {
            f"DRILLYARD_PIDS_{name.upper().replace('-', '_')}": " ".join(
                str(it.pid) for slot, it in running.items() if slot.name == name
            )
            for name in self._context.target.live.processes
        }

    async def _verified(self, verify: Launch, write: Hit | None) -> bool:
        if self._ended:
            return False
        try:
            await launching.run(verify, self._command.timeout)
        except Unavailable as error:
            self._context.on_miss(f"its `verify` command failed: {error}")
            return False
        self._context.on_miss("")
        self._hit(str(self.spec), write)
        return True

    async def _keep_verifying(self, verify: Launch, write: Hit | None) -> bool:
        """Some faults take a while to show."""
        while not self._ended:
            await asyncio.sleep(_VERIFY_EVERY)
            if await self._verified(verify, write):
                return True
        return False
