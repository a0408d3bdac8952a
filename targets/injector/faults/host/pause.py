"""Freezes replicas with SIGSTOP until the rollback."""

import asyncio
import signal
from collections.abc import Callable
from typing import Literal

from drillyard.errors import Unavailable
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.backends.process.slots import Slot
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.process import ReplicaFault


class Continue(Undo):
    kind: Literal["continue"] = "continue"
    members: list[Identity]

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await asyncio.to_thread(identity.send_all, self.members, signal.SIGCONT)


class Pause(ReplicaFault):
    undo_model = Continue
    client_fate = "freezes"
    undone_at_once = True

    def _check(self, slot: Slot, root: Identity) -> None:
        if root.frozen():
            raise Unavailable(f"process {slot} is paused already")

    def _plan_undo(self, slot: Slot, members: list[Identity]) -> Continue:
        return Continue(members=members)

    def _finish(self, members: list[Identity]) -> None:
        """They are frozen, which is all that a pause does."""
