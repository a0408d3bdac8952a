"""Kills replicas with SIGKILL, and starts them again at the rollback."""

import asyncio
import signal
from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

from drillyard.spec.faults import host
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process.pidfiles import PidfileProcess
from drillyard.targets.injector.backends.process.replicas import ReplicaSpec, Supervisor, all_ready
from drillyard.targets.injector.backends.slots import Slot
from drillyard.targets.injector.faults.host.base import JournalEntry, Undo
from drillyard.targets.injector.faults.host.process import freeze
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken


class StartsAgain(Undo):
    members: list[Identity]
    process: ReplicaSpec | PidfileProcess
    restarting: Identity | None = None

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        if isinstance(self.process, PidfileProcess):
            await self._finish()
            await self.process.start_again(lambda started, _: amend(restarting=started), self.restarting)
            return
        replica = supervisor.replica(self.process)
        try:
            await self._finish()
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

    @abstractmethod
    async def _finish(self) -> None:
        """Leaves the replica's processes all dead, or all running."""


class Restart(StartsAgain):
    kind: Literal["restart"] = "restart"

    async def _finish(self) -> None:
        await asyncio.to_thread(self._finish_kill)

    def _finish_kill(self) -> None:
        """A kill freezes the processes first, so a crash of the injector can leave them frozen, or partly dead."""
        if all(member.alive() for member in self.members):
            identity.send_all(self.members, signal.SIGCONT)
        else:
            identity.kill(self.members)


def kill(slot: Slot, entry: JournalEntry, fault: str) -> Identity:
    """Blocks."""
    root = slot.find()

    def record(members: list[Identity]) -> None:
        entry.write(f"{fault} of process {slot} (pid {root.pid})", Restart(members=members, process=slot.own))

    identity.kill(freeze(slot, root, record))
    return root


class Kill(ReplicaFault[host.Kill]):
    undo_model = Restart
    client_fate = "dies"

    async def _act(self, taken: Taken) -> None:
        root = await asyncio.to_thread(kill, taken.slot, taken.entry, self.spec.kind)
        self._struck(taken, f"pid {root.pid}")
