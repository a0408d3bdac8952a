"""Freezes replicas with SIGSTOP until the rollback."""

import asyncio
import signal
from collections.abc import Callable
from typing import Literal

from drillyard.errors import Unavailable
from drillyard.spec.faults import host
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.process import freeze
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken


class Continue(Undo):
    kind: Literal["continue"] = "continue"
    members: list[Identity]

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await asyncio.to_thread(identity.send_all, self.members, signal.SIGCONT)


class Pause(ReplicaFault[host.Pause]):
    undo_model = Continue
    client_fate = "freezes"
    undone_at_once = True

    async def _act(self, taken: Taken) -> None:
        self._struck(taken, f"pid {(await asyncio.to_thread(_pause, taken)).pid}")


def _pause(taken: Taken) -> Identity:
    if (root := taken.slot.find()).frozen():
        raise Unavailable(f"process {taken.slot} is paused already")
    what = f"pause of process {taken.slot} (pid {root.pid})"
    freeze(taken.slot, root, lambda members: taken.entry.write(what, Continue(members=members)))
    return root
