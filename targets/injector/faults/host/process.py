"""What the faults on a process share: picking replicas, and freezing each with all its children."""

import asyncio
import os
import random
import signal
from abc import abstractmethod

from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import Hit
from drillyard.spec.faults import ProcessFault
from drillyard.system import identity
from drillyard.system.identity import Identity, Table
from drillyard.targets.injector.backends.process import sockets
from drillyard.targets.injector.backends.process.slots import Slot, count_down, running_now
from drillyard.targets.injector.faults.host.base import HostContext, HostFault, JournalEntry, Undo
from drillyard.targets.injector.proxy.message import Peer

_FREEZE_SECONDS = 10.0


class ReplicaFault(HostFault[ProcessFault]):
    def __init__(self, spec: ProcessFault, context: HostContext) -> None:
        super().__init__(spec, context)
        self._slots = [slot for slot in context.slots if slot.name == spec.process]
        self._held: list[Slot] = []
        self._firing = asyncio.Lock()
        self._early: dict[Slot, asyncio.Task[None]] = {}

    @abstractmethod
    def _plan_undo(self, slot: Slot, members: list[Identity]) -> Undo:
        """It must also work if the injector dies when these processes are only frozen."""

    @abstractmethod
    def _finish(self, members: list[Identity]) -> None:
        """Blocks. Acts on the replica's processes, which are all frozen, and returns once that has taken effect."""

    def _check(self, slot: Slot, root: Identity) -> None:
        """Blocks. Raises `Unavailable` if the fault would do nothing to this replica."""

    def after_undo(self) -> None:
        for task in self._early.values():
            task.cancel()
        for slot in self._held:
            # One that came back early may be held by another fault now.
            if not (slot in self._early and self._early[slot].done()):
                slot.release()

    async def _apply(self) -> bool:
        # The order is drawn before anything is looked at, so that one seed always makes the same picks.
        order = random.Random(self._context.seed).sample(self._slots, len(self._slots))
        reason = "the stage's other faults had already taken the other replicas"
        for slot in order:
            if len(self._held) < self.spec.count and not slot.held:
                reason = await self._take_replica(slot, None) or reason
        if len(self._held) < self.spec.count:
            self._context.on_miss(f"it hit only {len(self._held)} of {self.spec.count} replicas: {reason}")
        return bool(self._held)

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        if len(self._held) >= self.spec.count and not self._firing.locked():
            return False
        slot = await asyncio.to_thread(
            lambda: sockets.owner(running_now(self._slots), peer.host, peer.port, peer.local_port)
        )
        if slot is None:
            return False
        # A second write of the same replica waits here too, until the replica is down.
        async with self._firing:
            if len(self._held) >= self.spec.count or slot.held:
                return False
            cap = self._context.target.live.limits.replicas_down
            if cap is not None and await count_down(self._context.slots) >= cap:
                raise Refused(f"the target's limits.replicas_down is {cap}, and that many replicas are down already")
            if slot.held:
                return False
            reason = await self._take_replica(slot, write)
            self._context.on_miss(reason)
            return not reason

    async def _take_replica(self, slot: Slot, write: Hit | None) -> str:
        """Why it did not hit, or nothing."""
        if self._ended:
            return "the stage ended before the fault could be applied"
        slot.hold()
        self._held.append(slot)
        entry = self._context.new_entry()
        try:
            root = await asyncio.to_thread(self._take_down, slot, entry)
        except (Unavailable, OSError) as error:
            # What was half done is undone now: a fault that has not hit must not harm.
            await entry.undo_now()
            self._held.remove(slot)
            slot.release()
            return str(error)
        self._hit(f"{slot} (pid {root.pid})", write)
        if self.spec.down_for is not None:
            self._early[slot] = asyncio.create_task(self._undo_early(slot, entry, self.spec.down_for))
        return ""

    async def _undo_early(self, slot: Slot, entry: JournalEntry, after: float) -> None:
        await asyncio.sleep(after)
        await entry.undo_now()
        slot.release()

    def _take_down(self, slot: Slot, entry: JournalEntry) -> Identity:
        """Blocks. Freezes the replica and its children first, so that none can start a child that escapes the fault."""
        root = slot.find()
        self._check(slot, root)
        members: list[Identity] = []
        while fresh := [member for member in Table().family(root) if member not in members]:
            if any(member.pid in (os.getpid(), os.getppid()) for member in fresh):
                raise Unavailable(
                    f"the injector itself is a child of process {slot} or in its process group, so the fault "
                    "would also hit the injector"
                )
            # Asked first: an undo that is not permitted either would be a leftover of a fault that never was.
            identity.send_all(fresh, 0)
            members = members + fresh
            entry.write(f"{self.spec.kind} of process {slot} (pid {root.pid})", self._plan_undo(slot, members))
            identity.send_all(fresh, signal.SIGSTOP)
            # `D` waits in the kernel, as a parent does for a frozen vfork child, and stops on its way out.
            if not identity.wait_until(lambda: all(m.states() <= {"T", "t", "D"} for m in fresh), _FREEZE_SECONDS):
                raise Unavailable(f"process {slot} did not freeze within {_FREEZE_SECONDS:g}s of SIGSTOP")
        if not (members and root.alive()):
            raise Unavailable(f"process {slot} exited by itself before the fault could be applied")
        self._finish(members)
        return root
