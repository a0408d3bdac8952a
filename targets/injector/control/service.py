"""What an injector does for each request. Between a check and the act that it allows there is never an `await`."""

import asyncio
import os
import time
import uuid
from datetime import UTC, datetime
from functools import partial

from drillyard.errors import Refused, Unavailable
from drillyard.records import wire
from drillyard.spec import policy, validation
from drillyard.spec.registry import Registered, Registry
from drillyard.system import files
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.backends.process.slots import count_down
from drillyard.targets.injector.control import limits
from drillyard.targets.injector.control.claims import Claims, Seat
from drillyard.targets.injector.control.journal import Journal, PendingUndo
from drillyard.targets.injector.control.leases import Attempt, Ending, resolved
from drillyard.targets.injector.control.open_targets import LINGER_SECONDS, Site, Sites
from drillyard.targets.injector.control.runs import Run, Runs
from drillyard.targets.injector.control.waiting import LongWork, StillWorking, briefly
from drillyard.targets.injector.state import State

_ABANDONED_SECONDS = 600.0
"""How long a target stays open for a run whose claim has lapsed, in case its worker comes back."""


def _texts(undos: list[PendingUndo]) -> list[str]:
    return [str(undo) for undo in undos]


class Injector:
    def __init__(self, folder: State, registry: Registry) -> None:
        self._folder, self._registry = folder, registry
        self._boot = uuid.uuid4().hex
        supervisor = Supervisor(folder)
        self._journal = Journal(folder, supervisor)
        self._sites = Sites(folder, supervisor, self._journal)
        self._claims, self._runs = Claims(folder), Runs(folder)
        self._attempts: dict[str, Attempt] = {}
        """The latest of each run."""
        self._long_work = LongWork[list[str]]()
        self._halted = self._stopping = False
        self._halting = asyncio.Lock()

    async def start(self) -> None:
        """Undoes what the last injector left, and takes over its targets and claims."""
        undos = await self._journal.load()
        self._journal.start_undoing(undo for undo in undos if not undo.restarts_own_process)
        self._halted = await asyncio.to_thread(self._folder.halted.exists)
        await self._claims.load(self._registry)
        self._journal.start_undoing(undo for undo in undos if undo.restarts_own_process)
        await self._sites.adopt(self._registry)

    async def undo_all(self) -> None:
        await self._sweep(False, "the injector could not start")

    async def stop(self) -> list[str]:
        self._stopping = True
        leftovers = await self._sweep(True, "the injector was shut down")
        self._claims.clear()
        await self._claims.save()
        return leftovers

    async def keep_house(self) -> None:
        """Call about once a second."""
        self._journal.retry_due()
        for attempt in self._attempts.values():
            if not policy.within_hours(attempt.site.target.live.limits, datetime.now(UTC)):
                attempt.end("lapsed", "the target's limits.hours are over")
        if lapsed := self._claims.lapsed():
            for seat in lapsed:
                self._vacate(seat.run_id, _ABANDONED_SECONDS)
            await self._claims.save()
        self._sites.close_idle(self._claims.claimed)

    async def tidy(self) -> None:
        """Call about once a minute."""
        for run_id, attempt in list(self._attempts.items()):
            if attempt.site is not self._sites.open.get(attempt.site.name) and attempt.end("lapsed").done():
                del self._attempts[run_id]
        await self._runs.prune()
        for name in list(self._sites.open):
            await asyncio.to_thread(launching.trim_logs, self._folder.logs(name))

    async def target(self, reference: str) -> Registered:
        site = self._sites.open.get(reference.partition("@")[0])
        if site and site.reference == reference:
            return site.target
        return await asyncio.to_thread(self._registry.get, reference)

    async def claim(self, ticket: wire.Ticket) -> wire.Claim:
        seat = await self._seat(ticket, await self._runs.get(ticket.run_id))
        if not self._claims.holds(seat):
            try:
                self._admit(ticket, seat.target)
            except Refused:
                await self._give_up(seat)
                raise
            queue = self._claims.queue(seat.name)
            return wire.Claim(state="queued", holder=queue[0].run_id, position=queue.index(seat))
        try:
            await self._site(seat)
        except StillWorking:
            return wire.Claim(state="opening", holder=seat.run_id)
        return wire.Claim(state="held", holder=seat.run_id)

    async def inject(self, request: wire.Inject) -> wire.Lease:
        fence = request.fence
        run = await self._runs.get(fence.run_id)
        if not run.is_fenced(fence):
            await self._begin(request, run)
        if attempt := self._attempt(fence):
            self._claims.renew(fence.run_id)
            attempt.renew()
            await briefly(attempt.applying)
            if attempt.refusal:
                await briefly(attempt.end("lapsed"))
                raise Refused(attempt.refusal)
        elif not (run.last and run.last.fence == fence):
            raise Refused(f"{fence} has been rolled back already, so it is not injected")
        return self._lease(wire.OfLease(fence=fence), run, "lapsed")

    async def renew(self, request: wire.OfLease) -> wire.Lease:
        run = await self._runs.get(request.fence.run_id)
        self._claims.renew(request.fence.run_id)
        if attempt := self._attempt(request.fence):
            attempt.renew()
        return self._lease(request, run, "lapsed")

    async def lift(self, request: wire.OfLease) -> wire.Lease:
        run, attempt = await self._end(request.fence)
        await briefly(*(attempt.quick_undos if attempt else ()))
        return self._lease(request, run, "reverted")

    async def revert(self, request: wire.OfLease) -> wire.Lease:
        run, attempt = await self._end(request.fence)
        if attempt:
            await briefly(attempt.end("reverted"))
        else:
            await briefly(*self._first_tries(self._journal.pending(run_id=request.fence.run_id)))
        return self._lease(request, run, "reverted")

    async def observe(self, request: wire.OfRun) -> wire.Observed:
        site = self._held_site(request.run_id)
        links, held = (site.drain(), sum(link.held for link in site.links.values())) if site else ([], 0)
        return wire.Observed(now=time.time(), boot=self._boot, links=links, held=held)

    async def call(self, request: wire.Call) -> wire.Called:
        site = self._held_site(request.run_id)
        if site is None:
            raise Refused(f"run {request.run_id} holds no open target, so its job is not called")
        if site.jobs is None:
            raise Refused(f"target {site.name} declares no Python job")
        return await site.jobs.call(request.variables, request.timeout)

    async def release(self, request: wire.OfRun) -> wire.Leftovers:
        work = partial(self._release, request.run_id, request.keep_open)
        return wire.Leftovers(leftovers=await self._long_work.result(request, work))

    async def sweep(self, request: wire.Sweep) -> wire.Leftovers:
        work = partial(self._sweep, request.stop_processes, "the faults were swept")
        return wire.Leftovers(leftovers=await self._long_work.result(request, work))

    async def open(self, request: wire.Open) -> wire.Nothing:
        target = await asyncio.to_thread(self._registry.get, request.reference)
        self._check_running()
        for holder in self._claims.queue(target.declared.name)[:1]:
            if holder.target.live != target.live:
                raise Refused(f"run {holder.run_id} holds another version of target {holder.name}")
        await self._sites.ready(target, self._claims.claimed, keep=True)
        return wire.Nothing()

    async def halt(self, request: wire.Halt) -> wire.Nothing:
        self._halted, path = request.on, self._folder.halted
        if request.on:
            for attempt in self._attempts.values():
                attempt.end("lapsed", "all drills were halted")
        async with self._halting:
            try:
                await asyncio.to_thread(lambda: files.write(path, "") if self._halted else files.remove(path))
            except OSError as error:
                raise Unavailable(f"done, but only until a restart: {path}: {error.strerror}") from None
        if request.on:
            await briefly(*(task for attempt in self._attempts.values() for task in attempt.quick_undos))
        return wire.Nothing()

    async def status(self, _: wire.Nothing) -> wire.Status:
        targets = await self._sites.status()
        faults = [
            wire.ActiveFaults(target=attempt.site.name, fence=attempt.fence, faults=list(map(str, attempt.faults)))
            for attempt in self._attempts.values()
            if not (attempt.undoing and attempt.undoing.done())
        ]
        faults += [
            wire.ActiveFaults(target=undo.target, fence=undo.entry.fence, faults=[undo.entry.what])
            for undo in self._journal.pending()
            if undo.entry and not undo.problem and not self._attempt(undo.entry.fence)
        ]
        return wire.Status(
            now=time.time(),
            boot=self._boot,
            pid=os.getpid(),
            halted=self._halted,
            targets=targets,
            claims=self._claims.status(),
            faults=faults,
            leftovers=_texts(self._journal.leftovers()),
        )

    def _check_running(self) -> None:
        if self._stopping:
            raise Unavailable("the injector is shutting down")

    def _admit(self, ticket: wire.Ticket, target: Registered) -> None:
        if self._halted:
            raise Refused("all drills are halted; `drillyard resume --all` allows them again")
        validation.check(ticket.drill, target.declared)
        policy.admit(ticket.drill, target.declared, ticket.authorization, datetime.now(UTC))

    async def _seat(self, ticket: wire.Ticket, run: Run) -> Seat:
        seat = self._claims.renew(ticket.run_id)
        target = seat.target if seat else await asyncio.to_thread(self._registry.get, ticket.drill.target_reference)
        self._check_running()
        if run.released:
            raise Refused(f"run {ticket.run_id} has ended, and cannot claim its target again")
        if seat is None:
            self._admit(ticket, target)
            seat = self._claims.join(ticket, target)
            self._journal.start_undoing(self._journal.leftovers(target=seat.name))
            await self._claims.save()
            if self._claims.renew(ticket.run_id) is not seat:
                raise Unavailable(f"run {ticket.run_id} lost its claim while making it")
        if seat.ticket.drill != ticket.drill:
            raise Refused(f"run {ticket.run_id} claimed its target for another drill")
        return seat

    async def _site(self, seat: Seat) -> Site:
        """The holder's target, open and free of every earlier run's faults."""
        try:
            here = [attempt for attempt in self._attempts.values() if attempt.site.name == seat.name]
            await briefly(*(attempt.end("lapsed") for attempt in here if attempt.fence.run_id != seat.run_id))
            own = self._journal.pending(run_id=seat.run_id)
            inherited = [undo for undo in self._journal.pending(target=seat.name) if undo not in own]
            await briefly(*(undo.running for undo in inherited if undo.running))
            self._refuse_for([undo for undo in self._journal.leftovers(target=seat.name) if undo in inherited])
            self._check_holds(seat)
            site = await self._sites.ready(seat.target, self._claims.claimed)
        except Refused:
            await self._give_up(seat)
            raise
        self._check_holds(seat)
        site.watch(seat.ticket)
        return site

    def _check_holds(self, seat: Seat) -> None:
        self._check_running()
        if not self._claims.holds(seat):
            raise Unavailable(f"run {seat.run_id} does not hold target {seat.name}")

    async def _give_up(self, seat: Seat) -> None:
        self._vacate(seat.run_id, LINGER_SECONDS)
        await self._claims.save()

    async def _begin(self, request: wire.Inject, run: Run) -> None:
        ticket, fence = request.ticket, request.fence
        if fence.run_id != ticket.run_id or fence.stage >= len(ticket.drill.stages):
            raise Refused(f"{fence} is no part of the drill of run {ticket.run_id}")
        stage = ticket.drill.stages[fence.stage]
        seat = await self._seat(ticket, run)
        if not self._claims.holds(seat):
            raise Refused(f"run {self._claims.queue(seat.name)[0].run_id} holds target {seat.name}")
        self._admit(ticket, seat.target)
        site = await self._site(seat)
        if (earlier := self._attempts.get(fence.run_id)) and earlier.fence.order < fence.order:
            await briefly(earlier.end("lapsed", "a later attempt took its place"))
        await briefly(*self._first_tries(self._journal.pending(target=site.name)))
        down = await count_down(site.slots) if site.target.live.limits.replicas_down is not None else 0
        if run.is_fenced(fence):
            return
        if self._attempts.get(fence.run_id) is not earlier or site is not self._sites.open.get(site.name):
            raise StillWorking
        self._check_holds(seat)
        self._admit(ticket, seat.target)
        self._refuse_for(self._journal.leftovers(target=site.name))
        limits.check_replicas(site.target.live.limits, stage, down)
        grace = limits.grace(site.target.live.limits, stage, run.spent)
        faults = resolved(stage.faults, request.delays)
        self._attempts[fence.run_id] = Attempt(request, faults, grace, site, run, self._journal)

    @staticmethod
    def _first_tries(undos: list[PendingUndo]) -> list[asyncio.Task[None]]:
        return [undo.running for undo in undos if undo.running and not undo.problem]

    @staticmethod
    def _refuse_for(leftovers: list[PendingUndo]) -> None:
        if leftovers:
            raise Refused("an earlier fault could not be undone: " + "\n".join(_texts(leftovers)))

    def _attempt(self, fence: wire.Fence) -> Attempt | None:
        attempt = self._attempts.get(fence.run_id)
        return attempt if attempt and attempt.fence == fence else None

    def _held_site(self, run_id: str) -> Site | None:
        seat = self._claims.renew(run_id)
        site = self._sites.open.get(seat.name) if seat and self._claims.holds(seat) else None
        if not (seat and site and site.starting.done() and site.is_of(seat.target)):
            return None
        site.watch(seat.ticket)
        return site

    async def _end(self, fence: wire.Fence) -> tuple[Run, Attempt | None]:
        run = await self._runs.get(fence.run_id)
        if (attempt := self._attempts.get(fence.run_id)) and attempt.fence.order <= fence.order:
            attempt.renew()
            attempt.end("reverted")
        if run.fence_off(fence) or (run.unsaved and not self._attempt(fence)):
            await run.save_if_possible()
        return run, self._attempt(fence)

    def _lease(self, request: wire.OfLease, run: Run, otherwise: Ending) -> wire.Lease:
        undos = self._journal.leftovers(run_id=request.fence.run_id)
        leftovers = _texts([undo for undo in undos if undo.entry and undo.entry.fence == request.fence])
        if attempt := self._attempt(request.fence):
            lease = attempt.lease(request.seen, leftovers)
        elif run.last and run.last.fence == request.fence:
            lease = run.last.lease(leftovers)
        else:
            detail = "the injector holds no fault of this attempt"
            lease = wire.Lease(now=time.time(), state=otherwise, leftovers=leftovers, detail=detail)
        return lease.model_copy(update={"halted": self._halted})

    def _vacate(self, run_id: str, linger: float) -> Site | None:
        """Frees the run's claim. Gives the open target, if the run was the last to use it."""
        if attempt := self._attempts.get(run_id):
            attempt.end("lapsed", "its run lost its claim")
        seat = self._claims.renew(run_id)
        site = self._sites.open.get(seat.name) if seat and self._claims.holds(seat) else None
        self._claims.leave(run_id)
        site = site or next((each for each in self._sites.open.values() if each.last_run == run_id), None)
        if site:
            site.unwatch()
            site.idle_until = time.monotonic() + linger
        return site

    async def _release(self, run_id: str, keep_open: bool) -> list[str]:
        run = await self._runs.get(run_id)
        run.released = True
        if attempt := self._attempts.get(run_id):
            await attempt.end("reverted")
        await run.save_if_possible()
        await self._journal.undo(self._journal.pending(run_id=run_id))
        held = (seat := self._claims.renew(run_id)) is not None and self._claims.holds(seat)
        # An entry that cannot be read does not say whose it is, so it may be this run's.
        unread = [
            undo for undo in self._journal.leftovers(target=seat.name if seat else None) if run.last and not undo.entry
        ]
        leftovers = _texts([*self._journal.leftovers(run_id=run_id), *unread])
        site = self._vacate(run_id, LINGER_SECONDS)
        unwanted = site and not (site.kept or keep_open) and (held or site.name not in self._claims.claimed)
        closing = self._sites.close(site) if site and unwanted else None
        await self._claims.save()
        return leftovers + (await closing if closing else [])

    async def _sweep(self, stop_processes: bool, why: str) -> list[str]:
        await asyncio.gather(*(attempt.end("lapsed", why) for attempt in self._attempts.values()))
        await self._journal.undo(self._journal.leftovers() + [undo for undo in self._journal.pending() if undo.running])
        unstopped = await self._sites.close_all() if stop_processes else []
        return _texts(self._journal.leftovers()) + unstopped
