"""Faults that act on the host, and so need the journal: kill, pause and command."""

import asyncio
import os
import random
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import Hit
from drillyard.records.wire import Fence
from drillyard.spec.faults import CommandFault, ProcessFault
from drillyard.system import identity
from drillyard.system.identity import Identity, Table
from drillyard.targets.injector.backends.process import launching, sockets
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.backends.process.slots import Slot, count_down, running_now
from drillyard.targets.injector.control.journal import (
    INJECT_GRACE,
    Continue,
    Debt,
    Entry,
    Journal,
    Restart,
    RunUndo,
    Undo,
)
from drillyard.targets.injector.control.sites import Site
from drillyard.targets.injector.proxy.message import Peer

_FREEZE_SECONDS = 10.0
_VERIFY_EVERY = 0.25


@dataclass(frozen=True)
class Context:
    """What one fault knows of its attempt."""

    site: Site
    journal: Journal
    fence: Fence
    seed: int
    on_hit: Callable[[Hit], None]
    on_miss: Callable[[str], None]
    """Told why the fault did not hit, or with nothing that it has hit after all."""


class HostFault(ABC):
    def __init__(self, context: Context) -> None:
        self.debts: list[Debt] = []
        self._context = context
        self._ended = False
        self._work: set[asyncio.Task[bool]] = set()

    async def apply(self) -> None:
        """Raises `Refused` if its undo cannot be recorded."""
        await self._track(self._apply())

    async def fire(self, peer: Peer, write: Hit) -> bool:
        """For an `at` trigger. The link holds the write until this returns."""
        try:
            return await self._track(self._fire(peer, write))
        except Refused as error:
            self._context.on_miss(str(error))
            return False

    def end(self) -> None:
        """From now on nothing new is applied."""
        self._ended = True

    async def quiet(self) -> None:
        """Returns once nothing is being applied, so that the undo comes last."""
        if self._work:
            await asyncio.wait(self._work)

    async def _track(self, work: Coroutine[Any, Any, bool]) -> bool:
        if self._ended:
            work.close()
            return False
        # A task of its own: killing a process closes the very connection whose write is waiting here.
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        await asyncio.wait([task])
        return not task.cancelled() and task.result()

    def _new_debt(self) -> Debt:
        self.debts.append(self._context.journal.new(self._context.site.name))
        return self.debts[-1]

    def _entry(self, what: str, undo: Undo) -> Entry:
        return Entry(fence=self._context.fence, what=what, order=time.time_ns(), undo=undo)

    def _hit(self, on: str, write: Hit | None) -> None:
        self._context.on_hit(Hit(at=time.time(), on=f"{on} at {write.on}" if write else on, job=write and write.job))

    @abstractmethod
    async def _apply(self) -> bool: ...

    @abstractmethod
    async def _fire(self, peer: Peer, write: Hit) -> bool: ...


class Strike(HostFault):
    """A kill or a pause."""

    def __init__(self, fault: ProcessFault, context: Context) -> None:
        super().__init__(context)
        self.fault = fault
        self._slots = [slot for slot in context.site.slots if slot.name == fault.process]
        self._held: list[Slot] = []
        self._firing = asyncio.Lock()

    async def undo(self) -> None:
        await self.quiet()
        await self._context.journal.pay(self.debts)
        for slot in self._held:
            slot.let_go()

    async def _apply(self) -> bool:
        # The order is drawn before anything is looked at, so that one seed always makes the same picks.
        order = random.Random(self._context.seed).sample(self._slots, len(self._slots))
        reason = "other faults hold its other replicas"
        for slot in order:
            if len(self._held) < self.fault.count and not slot.held:
                reason = await self._strike(slot, None) or reason
        if len(self._held) < self.fault.count:
            self._context.on_miss(f"hit {len(self._held)} of {self.fault.count}: {reason}")
        return bool(self._held)

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        if len(self._held) >= self.fault.count and not self._firing.locked():
            return False
        slot = await asyncio.to_thread(
            lambda: sockets.owner(running_now(self._slots), peer.host, peer.port, peer.local_port)
        )
        if slot is None:
            return False
        # A second write of the same replica waits here too, until the replica is down.
        async with self._firing:
            if len(self._held) >= self.fault.count or slot.held:
                return False
            cap = self._context.site.target.live.limits.replicas_down
            if cap is not None and await count_down(self._context.site.slots) >= cap:
                raise Refused(f"limits.replicas_down is {cap}, and that many are down already")
            if slot.held:
                return False
            reason = await self._strike(slot, write)
            self._context.on_miss(reason)
            return not reason

    async def _strike(self, slot: Slot, write: Hit | None) -> str:
        """Why it did not hit, or nothing."""
        if self._ended:
            return "the fault was lifted first"
        slot.hold()
        self._held.append(slot)
        debt = self._new_debt()
        try:
            root = await asyncio.to_thread(self._take_down, slot, debt)
        except (Unavailable, OSError) as error:
            # What was half done is undone now: a fault that has not hit must not harm.
            await self._context.journal.pay([debt])
            self._held.remove(slot)
            slot.let_go()
            return str(error)
        self._hit(f"{slot} (pid {root.pid})", write)
        return ""

    def _take_down(self, slot: Slot, debt: Debt) -> Identity:
        """Blocks until the whole family is frozen or dead. A kill freezes first, so that no new child escapes."""
        root = slot.find()
        if self.fault.kind == "pause" and root.frozen():
            raise Unavailable(f"process {slot} is paused already")
        members: list[Identity] = []
        while fresh := [member for member in Table().family(root) if member not in members]:
            if any(member.pid in (os.getpid(), os.getppid()) for member in fresh):
                raise Unavailable(f"the injector itself belongs to the group or tree of process {slot}")
            # Asked first: an undo that is not permitted either would be a leftover of a fault that never was.
            identity.send_all(fresh, 0)
            members = members + fresh
            killing = self.fault.kind == "kill"
            undo = Restart(members=members, process=slot.process) if killing else Continue(members=members)
            debt.write(self._entry(f"{self.fault.kind} of process {slot} (pid {root.pid})", undo))
            identity.send_all(fresh, signal.SIGSTOP)
            # `D` waits in the kernel, as a parent does for a frozen vfork child, and stops on its way out.
            if not identity.wait_until(lambda: all(m.states() <= {"T", "t", "D"} for m in fresh), _FREEZE_SECONDS):
                raise Unavailable(f"process {slot} did not stop within {_FREEZE_SECONDS:g}s")
        if not (members and root.alive()):
            raise Unavailable(f"process {slot} ended by itself")
        if self.fault.kind == "kill":
            identity.kill(members)
        return root


class Order(HostFault):
    """One of the target's `commands`."""

    def __init__(self, fault: CommandFault, context: Context) -> None:
        super().__init__(context)
        self.fault = fault
        self._command = context.site.target.live.commands[fault.name]
        self._fired = False
        self._verifying: asyncio.Task[bool] | None = None

    async def quiet(self) -> None:
        if self._work:
            await asyncio.wait(self._work, timeout=INJECT_GRACE)
        if unfinished := [*self._work, *filter(None, [self._verifying])]:
            for task in unfinished:
                task.cancel()
            await asyncio.wait(unfinished)

    async def _apply(self) -> bool:
        return await self._run({}, None)

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        if self._fired:
            return False
        self._fired = True
        host = f"[{peer.host}]" if ":" in peer.host else peer.host
        told = {
            "DRILLYARD_CLIENT_ADDRESS": f"{host}:{peer.port}",
            "DRILLYARD_CLIENT_HOST": peer.host,
            "DRILLYARD_CLIENT_PORT": str(peer.port),
            "DRILLYARD_JOB_ID": write.job or "",
        }
        return await self._run(told, write)

    async def _run(self, told: dict[str, str], write: Hit | None) -> bool:
        if self._ended:
            return False
        command, target, debt = self._command, self._context.site.target, self._new_debt()
        told = {"DRILLYARD_RUN_ID": self._context.fence.run_id, **told}

        def record(running: Identity, mark: str) -> None:
            undo = Launch.of(target, command.undo, told)
            debt.write(
                self._entry(str(self.fault), RunUndo(undo=undo, timeout=command.timeout, running=running, mark=mark))
            )

        try:
            await launching.run(Launch.of(target, command.inject, told), command.timeout, record=record)
        except Unavailable as error:
            self._context.on_miss(f"its inject failed: {error}")
            return False
        if command.verify is None:
            self._context.on_miss("it has no `verify`, so nothing shows that it hit")
            return False
        verify = Launch.of(target, command.verify, told)
        if await self._verified(verify, write):
            return True
        if not self._ended:
            self._verifying = asyncio.create_task(self._keep_verifying(verify, write))
        return False

    async def _verified(self, verify: Launch, write: Hit | None) -> bool:
        if self._ended:
            return False
        try:
            await launching.run(verify, self._command.timeout)
        except Unavailable as error:
            self._context.on_miss(f"its verify failed: {error}")
            return False
        self._context.on_miss("")
        self._hit(str(self.fault), write)
        return True

    async def _keep_verifying(self, verify: Launch, write: Hit | None) -> bool:
        """Some faults take a while to show."""
        while not self._ended:
            await asyncio.sleep(_VERIFY_EVERY)
            if await self._verified(verify, write):
                return True
        return False
