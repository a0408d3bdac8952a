"""Sends replicas SIGTERM, and SIGKILL once their grace is over. The rollback never cuts a grace short."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from drillyard.spec.faults import host
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.faults.host.kill import StartsAgain
from drillyard.targets.injector.faults.host.process import programs_of
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken, always, end_of_grace
from drillyard.targets.injector.faults.host.rolling import Rolling

_LOOK_EVERY = 0.02


class AwaitExit(StartsAgain):
    """The first of its members is the main program."""

    kind: Literal["await_exit"] = "await_exit"
    root: Identity
    grace: float
    signalled_at: float | None = None

    async def see_out(self, lasts: Callable[[float], Awaitable[bool]]) -> None:
        """A second SIGTERM would make many programs give up their work, so only what outlives the main one gets one."""
        limit = end_of_grace(self.signalled_at or time.time(), self.grace)
        told = False
        while any(member.alive() for member in self.members) and time.monotonic() < limit:
            if not (told or self.members[0].alive()):
                identity.send_all(self.members, signal.SIGTERM)
                told = True
            if not await lasts(_LOOK_EVERY):
                return
        await asyncio.to_thread(identity.end, self.root)
        await asyncio.to_thread(identity.kill, self.members)

    async def _finish(self) -> None:
        if self.signalled_at is None:
            # The injector died just before the signal, or just after it.
            self.members[0].send(signal.SIGTERM)
        await self.see_out(always)


class Terminate(ReplicaFault[host.Terminate | host.Restart]):
    undo_model = AwaitExit
    client_fate = "unknown"

    async def _act(self, taken: Taken) -> None:
        undo = await asyncio.to_thread(self._signal, taken)
        self._struck(taken, f"SIGTERM to pid {undo.members[0].pid}")
        self._watch(taken, undo.see_out(taken.lasts))

    def _signal(self, taken: Taken) -> AwaitExit:
        slot, root = taken.slot, taken.slot.find()
        undo = AwaitExit(members=programs_of(slot, root), process=slot.own, root=root, grace=self.spec.grace)
        taken.entry.write(what := f"{self.spec.kind} of process {slot} (pid {root.pid})", undo)
        undo.members[0].send(signal.SIGTERM)
        taken.entry.write(what, undo := undo.model_copy(update={"signalled_at": time.time()}))
        return undo


class RollingRestart(Rolling, Terminate):
    pass
