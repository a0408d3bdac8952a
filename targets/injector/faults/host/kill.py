"""Kills replicas with SIGKILL, and starts them again at the rollback."""

import asyncio
import signal
from collections.abc import Callable
from typing import Literal

from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process.pidfiles import PidfileProcess
from drillyard.targets.injector.backends.process.replicas import ReplicaSpec, Supervisor, all_ready
from drillyard.targets.injector.backends.process.slots import Slot
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.process import ReplicaFault


class Restart(Undo):
    kind: Literal["restart"] = "restart"
    members: list[Identity]
    process: ReplicaSpec | PidfileProcess
    restarting: Identity | None = None

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        if isinstance(self.process, PidfileProcess):
            await asyncio.to_thread(self._finish_kill)
            await self.process.start_again(lambda started, _: amend(restarting=started), self.restarting)
            return
        replica = supervisor.replica(self.process)
        try:
            await asyncio.to_thread(self._finish_kill)
        finally:
            replica.release()
        await all_ready([replica])

    @property
    def restarts_own_process(self) -> bool:
        return isinstance(self.process, ReplicaSpec)

    def scrub(self, text: str) -> str:
        return (
            self.process.restart.scrub(text)
            if isinstance(self.process, PidfileProcess) and self.process.restart
            else text
        )

    def _finish_kill(self) -> None:
        """A kill freezes the processes first, so a crash of the injector can leave them frozen, or partly dead."""
        if all(member.alive() for member in self.members):
            identity.send_all(self.members, signal.SIGCONT)
        else:
            identity.kill(self.members)


class Kill(ReplicaFault):
    undo_model = Restart
    client_fate = "dies"

    def _plan_undo(self, slot: Slot, members: list[Identity]) -> Restart:
        return Restart(members=members, process=slot.process)

    def _finish(self, members: list[Identity]) -> None:
        identity.kill(members)
