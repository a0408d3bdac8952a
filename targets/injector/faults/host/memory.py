"""Kills a replica whenever it outgrows a limit, and starts it again. It takes no memory from the machine."""

import asyncio
from contextlib import suppress

import psutil

from drillyard.spec.faults import host
from drillyard.spec.units import format_size
from drillyard.system.identity import LINUX
from drillyard.targets.injector.backends.slots import Slot
from drillyard.targets.injector.faults.host.kill import Restart, kill
from drillyard.targets.injector.faults.host.process import programs_of
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken

_LOOK_EVERY = 0.05


def under_the_limit(slot: Slot, peak: float, limit: int) -> str:
    return f"{slot} used at most {peak / 1e6:.0f} MB, and so never reached {format_size(limit)}: lower `limit`"


class Memory(ReplicaFault[host.Memory]):
    undo_model = Restart
    client_fate = "unknown"

    async def _act(self, taken: Taken) -> None:
        used = await asyncio.to_thread(_used_by, taken.slot)
        self._not_yet(under_the_limit(taken.slot, used, self.spec.limit))
        self._watch(taken, self._enforce(taken))

    async def _enforce(self, taken: Taken) -> None:
        slot, peak = taken.slot, 0
        while await taken.lasts(_LOOK_EVERY):
            peak = max(peak, used := await asyncio.to_thread(_used_by, slot))
            self._not_yet(under_the_limit(slot, peak, self.spec.limit))
            if used > self.spec.limit:
                slot.hold()
                root = await asyncio.to_thread(kill, slot, entry := self._context.new_entry(), self.spec.kind)
                self._struck(taken, f"pid {root.pid}, killed at {used / 1e6:.0f} MB")
                await entry.undo_now()


def _used_by(slot: Slot) -> int:
    """Blocks. What the kernel could not reclaim, with the pages that forks share counted once."""
    total = 0
    for member in programs_of(slot, slot.find()):
        with suppress(psutil.Error, OSError):
            if not LINUX:
                total += psutil.Process(member.pid).memory_info().rss
                continue
            with open(f"/proc/{member.pid}/smaps_rollup") as sizes:
                total += sum(int(line.split()[1]) << 10 for line in sizes if line.startswith(("Pss_Anon", "Pss_Shmem")))
    return total
