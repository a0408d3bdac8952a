"""What the faults on a process share, whatever its back end: picking replicas, and holding each until its undo."""

import asyncio
import random
import time
from abc import abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import Hit
from drillyard.spec.faults import ProcessFault
from drillyard.targets.injector.backends.slots import Slot, count_down, owner_of
from drillyard.targets.injector.faults.host.base import HostContext, HostFault, JournalEntry
from drillyard.targets.injector.proxy.message import Peer

Spec = TypeVar("Spec", bound=ProcessFault)


async def always(seconds: float) -> bool:
    """In place of `Taken.lasts`, for an undo."""
    return await asyncio.sleep(seconds, True)


def end_of_grace(signalled_at: float, grace: float) -> float:
    """On the monotonic clock. The journal has the wall clock's time, which may have been set since."""
    return time.monotonic() + min(max(signalled_at + grace - time.time(), 0.0), grace)


@dataclass(eq=False)
class Taken:
    """One replica under a fault."""

    slot: Slot
    entry: JournalEntry
    write: Hit | None
    watching: asyncio.Task[None] | None = None
    early_undo: asyncio.Task[None] | None = None
    is_released: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event)

    async def lasts(self, seconds: float) -> bool:
        """Waits, and says whether the fault is still on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.over.wait()
        return not self.over.is_set()

    async def stop_watching(self) -> None:
        """It is never cancelled, or it could write to the journal after the undo."""
        self.over.set()
        if self.watching:
            await asyncio.wait([self.watching])

    async def undo(self) -> bool:
        await self.stop_watching()
        undone = await self.entry.undo_now()
        self.release()
        return undone

    def release(self) -> None:
        # One that came back early may be held by another fault now.
        if not self.is_released:
            self.is_released = True
            self.slot.release()


class ReplicaFault(HostFault[Spec]):
    def __init__(self, spec: Spec, context: HostContext) -> None:
        super().__init__(spec, context)
        # The order is drawn before anything is looked at, so that one seed always makes the same picks.
        slots = [slot for slot in context.slots if slot.name == spec.process]
        self._slots = random.Random(context.seed).sample(slots, len(slots))
        self._taken: list[Taken] = []
        self._firing = asyncio.Lock()
        self._has_hit = False
        self._shortfall = ""
        """Set if it took too few replicas, which no later hit makes up for."""

    @abstractmethod
    async def _act(self, taken: Taken) -> None:
        """Writes the undo, and applies the fault. Raises `Unavailable` or `OSError` if it cannot."""

    @property
    def _at_once(self) -> int:
        return self.spec.count

    async def wait_until_idle(self) -> None:
        await super().wait_until_idle()
        await asyncio.gather(*(taken.stop_watching() for taken in self._taken))

    def after_undo(self) -> None:
        for taken in self._taken:
            if taken.early_undo:
                taken.early_undo.cancel()
            taken.release()

    def _watch(self, taken: Taken, work: Coroutine[Any, Any, None]) -> None:
        """For a fault that hits later, or again. `work` must return soon after the fault is over."""

        async def watch() -> None:
            try:
                await work
            except (Unavailable, Refused, OSError) as error:
                self._not_yet(f"{taken.slot}: {error}")

        taken.watching = asyncio.create_task(watch())

    def _struck(self, taken: Taken, what: str) -> None:
        if taken.watching and not self._has_hit:
            self._context.on_miss(self._shortfall)
        self._has_hit = True
        self._hit(f"{taken.slot} ({what})", taken.write)

    def _not_yet(self, reason: str) -> None:
        if not self._has_hit:
            self._context.on_miss(self._shortfall or reason)

    async def _apply(self) -> bool:
        reason = "the stage's other faults had already taken the other replicas"
        for slot in self._slots:
            if len(self._taken) < self._at_once and not slot.held:
                reason = await self._take(slot, None) or reason
        if len(self._taken) < self._at_once:
            self._shortfall = f"it hit only {len(self._taken)} of {self._at_once} replicas: {reason}"
            self._context.on_miss(self._shortfall)
        return bool(self._taken)

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        if len(self._taken) >= self._at_once and not self._firing.locked():
            return False
        if (slot := await asyncio.to_thread(owner_of, self._slots, peer)) is None:
            return False
        # A second write of the same replica waits here too, until the replica is down.
        async with self._firing:
            if len(self._taken) >= self._at_once or slot.held:
                return False
            cap = self._context.target.live.limits.replicas_down
            if cap is not None and await count_down(self._context.slots) >= cap:
                raise Refused(f"the target's limits.replicas_down is {cap}, and that many replicas are down already")
            if slot.held:
                return False
            self._context.on_miss("")
            if reason := await self._take(slot, write):
                self._context.on_miss(reason)
            return not reason

    async def _take(self, slot: Slot, write: Hit | None) -> str:
        """Why the fault could not be applied, or nothing."""
        if self._ended:
            return "the stage ended before the fault could be applied"
        slot.hold()
        self._taken.append(taken := Taken(slot, self._context.new_entry(), write))
        try:
            await self._act(taken)
        except (Unavailable, OSError) as error:
            # What was half done is undone now: a fault that has not hit must not harm.
            await taken.undo()
            self._taken.remove(taken)
            return str(error)
        if self.spec.down_for is not None:
            taken.early_undo = asyncio.create_task(self._undo_early(taken, self.spec.down_for))
        return ""

    async def _undo_early(self, taken: Taken, after: float) -> None:
        await asyncio.sleep(after)
        await taken.undo()
