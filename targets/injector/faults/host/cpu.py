"""Holds replicas to a share of one processor, by freezing them whenever they have used it up. It needs no root."""

import asyncio
import signal
import time
from contextlib import suppress

import psutil

from drillyard.spec.faults import host
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.faults.host.pause import Continue
from drillyard.targets.injector.faults.host.process import family_of
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken

_PERIOD, _TICK = 0.1, 0.01
"""The period of a container's quota, and the step in which the kernel counts processor time."""
_FAMILY_EVERY = 0.25
_HIT_EVERY = 1.0


class Cpu(ReplicaFault[host.Cpu]):
    undo_model = Continue
    client_fate = "unknown"
    undone_at_once = True

    async def _act(self, taken: Taken) -> None:
        root = await asyncio.to_thread(taken.slot.find)
        members = await asyncio.to_thread(self._recorded_family, taken, root, [])
        self._not_yet(f"{taken.slot} never wanted more than {self.spec.share:.0%} of a processor: lower `share`")
        self._watch(taken, self._throttle(taken, root, members))

    def _recorded_family(self, taken: Taken, root: Identity, known: list[Identity]) -> list[Identity]:
        if (members := family_of(taken.slot, root)) != known:
            taken.entry.write(f"cpu limit of process {taken.slot} (pid {root.pid})", Continue(members=members))
        return members

    async def _throttle(self, taken: Taken, root: Identity, members: list[Identity]) -> None:
        share = self.spec.share
        credit = quota = max(share * _PERIOD, 2 * _TICK)
        began = looked = listed = time.monotonic()
        used, spent, hit_at = _used_by(members), 0.0, -_HIT_EVERY
        while await taken.lasts(_TICK):
            if time.monotonic() > listed + _FAMILY_EVERY:
                members, listed = await asyncio.to_thread(self._recorded_family, taken, root, members), time.monotonic()
            before, used, earlier, looked = used, _used_by(members), looked, time.monotonic()
            spent += max(used - before, 0)
            credit = min(credit + (looked - earlier) * share, quota) - max(used - before, 0)
            if credit < 0:
                identity.send_all(members, signal.SIGSTOP)
                if looked > hit_at + _HIT_EVERY:
                    hit_at, average = looked, spent / (looked - began + (quota - credit) / share)
                    self._struck(taken, f"pid {root.pid}, held to {average:.0%} of a processor")
                await taken.lasts((quota - credit) / share)
                identity.send_all(members, signal.SIGCONT)


def _used_by(members: list[Identity]) -> float:
    """A child's time passes to its parent when it ends."""
    total = 0.0
    for member in members:
        with suppress(psutil.Error):
            total += sum(psutil.Process(member.pid).cpu_times()[:4])
    return total
