"""A rolling restart, made of a fault that terminates a replica, and of its undo, which brings the replica back."""

import asyncio

from drillyard.errors import Refused
from drillyard.records.evidence import Hit
from drillyard.spec.faults import host
from drillyard.targets.injector.backends.slots import Slot
from drillyard.targets.injector.faults.host.replicas import ReplicaFault


class Rolling(ReplicaFault[host.Terminate | host.Restart]):
    _rolling: asyncio.Task[None] | None = None

    @property
    def _at_once(self) -> int:
        return 1

    async def wait_until_idle(self) -> None:
        await super().wait_until_idle()
        if self._rolling:
            await asyncio.wait([self._rolling])

    async def _take(self, slot: Slot, write: Hit | None) -> str:
        if not (reason := await super()._take(slot, write)):
            rest = [each for each in self._slots if each is not slot][: self.spec.count - 1]
            self._report(1, 1 + len(rest))
            self._rolling = asyncio.create_task(self._roll(rest))
        return reason

    async def _roll(self, rest: list[Slot]) -> None:
        for done, slot in enumerate([*rest, None], 1):
            # As in a real rollout, a replica that does not come back stops it.
            if not await self._taken[-1].undo() or slot is None or self._ended:
                return
            try:
                reason = f"another fault holds {slot}" if slot.held else await super()._take(slot, None)
            except Refused as error:
                reason = str(error)
            self._report(done + (not reason), 1 + len(rest), reason)
            if reason:
                return

    def _report(self, done: int, wanted: int, reason: str = "") -> None:
        self._context.on_miss(unfinished(done, wanted, reason))


def unfinished(done: int, wanted: int, reason: str = "") -> str:
    why = reason or "the stage ended first, so make it longer"
    return f"it restarted only {done} of {wanted} replicas: {why}" if done < wanted else ""
