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
from drillyard.targets.injector.backends.slots import count_down
from drillyard.targets.injector.control import limits
from drillyard.targets.injector.control.claims import Claims, QueueEntry
from drillyard.targets.injector.control.journal import Journal, PendingUndo
from drillyard.targets.injector.control.leases import Attempt, Ending, resolved
from drillyard.targets.injector.control.open_targets import LINGER_SECONDS, OpenTarget, OpenTargets
from drillyard.targets.injector.control.runs import Run, Runs
from drillyard.targets.injector.control.waiting import LongWork, StillWorking, wait_briefly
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
        self._targets = OpenTargets(folder, supervisor, self._journal)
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
        holders = {name: self._claims.queue(name)[0].run_id for name in self._claims.claimed}
        await self._targets.adopt(self._registry, holders)

    async def undo_all(self) -> None:
        await self._sweep(False, "the injector could not start")

    async def stop(self) -> list[str]:
        self._stopping = True
        leftovers = await self._sweep(True, "the injector was shut down")
        self._claims.clear()
        await self._claims.save()
        return leftovers

    async def check_timers(self) -> None:
        """Call about once a second."""
        self._journal.retry_due()
        for attempt in self._attempts.values():
            if not policy.within_hours(attempt.opened.target.live.limits, datetime.now(UTC)):
                attempt.end("lapsed", "the hours in which the target allows faults (limits.hours) are over")
        if lapsed := self._claims.lapsed():
            gone = {entry.run_id for entry in lapsed}
            await asyncio.gather(*(each.end_jobs() for each in self._targets.open.values() if each.last_run in gone))
            for entry in self._claims.lapsed():
                self._free_claim(entry.run_id, _ABANDONED_SECONDS)
            await self._claims.save()
        self._targets.close_idle(self._claims.claimed)

    async def delete_old_state(self) -> None:
        """Call about once a minute."""
        for run_id, attempt in list(self._attempts.items()):
            if attempt.opened is not self._targets.open.get(attempt.opened.name) and attempt.end("lapsed").done():
                del self._attempts[run_id]
        await self._runs.prune()
        for name in list(self._targets.open):
            await asyncio.to_thread(launching.trim_logs, self._folder.logs(name))

    async def target(self, reference: str) -> Registered:
        opened = self._targets.open.get(reference.partition("@")[0])
        if opened and opened.reference == reference:
            return opened.target
        return await asyncio.to_thread(self._registry.get, reference)

    async def claim(self, ticket: wire.Ticket) -> wire.Claim:
        entry = await self._queue_entry(ticket, await self._runs.get(ticket.run_id))
        if not self._claims.holds(entry):
            try:
                self._admit(ticket, entry.target)
            except Refused:
                await self._withdraw(entry)
                raise
            queue = self._claims.queue(entry.name)
            return wire.Claim(state="queued", holder=queue[0].run_id, position=queue.index(entry))
        try:
            await self._open_target(entry)
        except StillWorking:
            return wire.Claim(state="opening", holder=entry.run_id)
        return wire.Claim(state="held", holder=entry.run_id)

    async def inject(self, request: wire.Inject) -> wire.Lease:
        fence = request.fence
        run = await self._runs.get(fence.run_id)
        if not run.is_fenced(fence):
            await self._begin(request, run)
        if attempt := self._attempt(fence):
            self._claims.renew(fence.run_id)
            attempt.renew()
            await wait_briefly(attempt.applying)
            if attempt.refusal:
                await wait_briefly(attempt.end("lapsed"))
                raise Refused(attempt.refusal)
        elif not (run.last and run.last.fence == fence):
            raise Refused(f"the faults of {fence} were not injected, because that attempt has been rolled back already")
        return self._lease(wire.OfLease(fence=fence), run, "lapsed")

    async def renew(self, request: wire.OfLease) -> wire.Lease:
        run = await self._runs.get(request.fence.run_id)
        self._claims.renew(request.fence.run_id)
        if attempt := self._attempt(request.fence):
            attempt.renew()
        return self._lease(request, run, "lapsed")

    async def lift(self, request: wire.OfLease) -> wire.Lease:
        run, attempt = await self._end(request.fence)
        await wait_briefly(*(attempt.quick_undos if attempt else ()))
        return self._lease(request, run, "reverted")

    async def revert(self, request: wire.OfLease) -> wire.Lease:
        run, attempt = await self._end(request.fence)
        if attempt:
            await wait_briefly(attempt.end("reverted"))
        else:
            await wait_briefly(*self._first_tries(self._journal.pending(run_id=request.fence.run_id)))
        return self._lease(request, run, "reverted")

    async def observe(self, request: wire.OfRun) -> wire.Observed:
        opened = self._held_target(request.run_id)
        links, news = opened.links.drain() if opened else ([], None)
        held = opened.links.held if opened else 0
        return wire.Observed(now=time.time(), boot=self._boot, links=links, held=held, intercepted=news)

    async def call(self, request: wire.Call) -> wire.Called:
        opened = self._in_use_by(request.run_id)
        if not (jobs := opened.jobs or opened.command_jobs):
            raise Refused(f"target {opened.name} declares no Python job and no command job")
        return await jobs.call(request.variables, request.timeout)

    async def check_answer(self, request: wire.CheckAnswer) -> wire.Called:
        opened = self._in_use_by(request.run_id)
        if opened.answer_check is None:
            raise Refused(f"target {opened.name} declares no function that checks an answer")
        return await opened.answer_check.call(request.variables, wire.CHECK_SECONDS, answer=[request.answer])

    async def find_reply(self, request: wire.FindReply) -> wire.ReplyInAnswer:
        return self._in_use_by(request.run_id).links.find_reply(request.job, request.answer)

    async def next_job(self, request: wire.NextJob) -> wire.Nothing:
        """Waits until each process that is coming back from a fault is ready."""
        opened = self._in_use_by(request.run_id)
        await wait_briefly(*self._first_tries(self._journal.pending(run_id=request.run_id)))
        opened.links.expect_only(request.alone)
        return wire.Nothing()

    async def release(self, request: wire.OfRun) -> wire.Leftovers:
        work = partial(self._release, request.run_id, request.keep_open)
        return wire.Leftovers(leftovers=await self._long_work.result(request, work))

    async def sweep(self, request: wire.Sweep) -> wire.Leftovers:
        work = partial(self._sweep, request.stop_processes, "the faults were removed by `drillyard sweep`")
        return wire.Leftovers(leftovers=await self._long_work.result(request, work))

    async def open(self, request: wire.Open) -> wire.Nothing:
        target = await asyncio.to_thread(self._registry.get, request.reference)
        self._check_running()
        for holder in self._claims.queue(target.declared.name)[:1]:
            if holder.target.live != target.live:
                raise Refused(
                    f"run {holder.run_id} is using another version of target {holder.name}: wait for it to end, "
                    "or stop it"
                )
        await self._targets.ready(target, self._claims.claimed, keep=True)
        return wire.Nothing()

    async def halt(self, request: wire.Halt) -> wire.Nothing:
        self._halted, path = request.on, self._folder.halted
        if request.on:
            for attempt in self._attempts.values():
                attempt.end("lapsed", "all drills were halted by `drillyard stop --all`")
        async with self._halting:
            try:
                await asyncio.to_thread(lambda: files.write(path, "") if self._halted else files.remove(path))
            except OSError as error:
                raise Unavailable(
                    f"the injector did as asked, but will forget it on a restart, because {path} cannot be "
                    f"written: {error.strerror}"
                ) from None
        if request.on:
            await wait_briefly(*(task for attempt in self._attempts.values() for task in attempt.quick_undos))
        return wire.Nothing()

    async def status(self, _: wire.Nothing) -> wire.Status:
        targets = await self._targets.status()
        faults = [
            wire.ActiveFaults(target=attempt.opened.name, fence=attempt.fence, faults=list(map(str, attempt.faults)))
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

    async def _queue_entry(self, ticket: wire.Ticket, run: Run) -> QueueEntry:
        entry = self._claims.renew(ticket.run_id)
        reference = ticket.drill.target_reference
        target = entry.target if entry else await asyncio.to_thread(self._registry.get, reference, ticket.run_id)
        self._check_running()
        if run.released:
            raise Refused(f"run {ticket.run_id} has ended, and cannot claim its target again")
        if entry is None:
            self._admit(ticket, target)
            entry = self._claims.join(ticket, target)
            self._journal.start_undoing(self._journal.leftovers(target=entry.name))
            await self._claims.save()
            if self._claims.renew(ticket.run_id) is not entry:
                raise Unavailable(f"run {ticket.run_id} lost its place in the queue for its target, and must ask again")
        if entry.ticket.drill != ticket.drill:
            raise Refused(f"run {ticket.run_id} has already asked for its target with another drill")
        return entry

    async def _open_target(self, entry: QueueEntry) -> OpenTarget:
        """The holder's target, open and free of every earlier run's faults."""
        try:
            here = [attempt for attempt in self._attempts.values() if attempt.opened.name == entry.name]
            await wait_briefly(*(attempt.end("lapsed") for attempt in here if attempt.fence.run_id != entry.run_id))
            own = self._journal.pending(run_id=entry.run_id)
            inherited = [undo for undo in self._journal.pending(target=entry.name) if undo not in own]
            await wait_briefly(*(undo.running for undo in inherited if undo.running))
            self._refuse_for([undo for undo in self._journal.leftovers(target=entry.name) if undo in inherited])
            self._check_holds(entry)
            used, exploring = self._targets.open.get(entry.name), entry.ticket.drill.exploring
            if used and exploring and exploring.restart and used.last_run not in (None, entry.run_id) and not used.kept:
                self._targets.close(used)
            opened = await self._targets.ready(entry.target, self._claims.claimed)
        except Refused:
            await self._withdraw(entry)
            raise
        self._check_holds(entry)
        opened.watch(entry.ticket)
        return opened

    def _check_holds(self, entry: QueueEntry) -> None:
        self._check_running()
        if not self._claims.holds(entry):
            raise Unavailable(
                f"run {entry.run_id} no longer has its turn on target {entry.name}, and must queue for it again"
            )

    async def _withdraw(self, entry: QueueEntry) -> None:
        self._free_claim(entry.run_id, LINGER_SECONDS)
        await self._claims.save()

    async def _begin(self, request: wire.Inject, run: Run) -> None:
        ticket, fence = request.ticket, request.fence
        if fence.run_id != ticket.run_id or fence.stage >= len(ticket.drill.stages):
            raise Refused(
                f"the injector was asked for {fence}, but that is not a stage of the drill of run {ticket.run_id}"
            )
        stage = ticket.drill.stages[fence.stage]
        entry = await self._queue_entry(ticket, run)
        if not self._claims.holds(entry):
            raise Refused(
                f"run {self._claims.queue(entry.name)[0].run_id} is using target {entry.name}, and only one run "
                "may use a target at a time"
            )
        self._admit(ticket, entry.target)
        opened = await self._open_target(entry)
        if (earlier := self._attempts.get(fence.run_id)) and earlier.fence.order < fence.order:
            await wait_briefly(earlier.end("lapsed", "a later attempt of the same run began"))
        await wait_briefly(*self._first_tries(self._journal.pending(target=opened.name)))
        down = await count_down(opened.slots) if opened.target.live.limits.replicas_down is not None else 0
        if run.is_fenced(fence):
            return
        if self._attempts.get(fence.run_id) is not earlier or opened is not self._targets.open.get(opened.name):
            raise StillWorking
        self._check_holds(entry)
        self._admit(ticket, entry.target)
        self._refuse_for(self._journal.leftovers(target=opened.name))
        limits.check_replicas(opened.target.live, stage, down)
        time_left = limits.time_left(opened.target.live.limits, ticket.drill, stage, run.spent)
        faults = resolved(stage.faults, request.delays)
        self._attempts[fence.run_id] = Attempt(request, faults, time_left, opened, run, self._journal)

    @staticmethod
    def _first_tries(undos: list[PendingUndo]) -> list[asyncio.Task[None]]:
        return [undo.running for undo in undos if undo.running and not undo.problem]

    @staticmethod
    def _refuse_for(leftovers: list[PendingUndo]) -> None:
        if leftovers:
            raise Refused(
                "no new fault is injected, because an earlier fault could not be undone: "
                + "\n".join(_texts(leftovers))
            )

    def _attempt(self, fence: wire.Fence) -> Attempt | None:
        attempt = self._attempts.get(fence.run_id)
        return attempt if attempt and attempt.fence == fence else None

    def _in_use_by(self, run_id: str) -> OpenTarget:
        if opened := self._held_target(run_id):
            return opened
        raise Refused(f"the job was not run, because run {run_id} is not using any target at this injector")

    def _held_target(self, run_id: str) -> OpenTarget | None:
        entry = self._claims.renew(run_id)
        opened = self._targets.open.get(entry.name) if entry and self._claims.holds(entry) else None
        if not (entry and opened and opened.starting.done() and opened.is_of(entry.target)):
            return None
        opened.watch(entry.ticket)
        return opened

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
            detail = "the injector has no record of this attempt's faults"
            lease = wire.Lease(now=time.time(), state=otherwise, leftovers=leftovers, detail=detail)
        return lease.model_copy(update={"halted": self._halted})

    def _free_claim(self, run_id: str, linger: float) -> OpenTarget | None:
        """Frees the run's claim. Gives the open target, if the run was the last to use it."""
        if attempt := self._attempts.get(run_id):
            attempt.end("lapsed", "the run stopped contacting the injector, and so lost its turn on the target")
        entry = self._claims.renew(run_id)
        opened = self._targets.open.get(entry.name) if entry and self._claims.holds(entry) else None
        self._claims.leave(run_id)
        opened = opened or next((each for each in self._targets.open.values() if each.last_run == run_id), None)
        if opened:
            opened.unwatch()
            opened.idle_until = time.monotonic() + linger
        return opened

    async def _release(self, run_id: str, keep_open: bool) -> list[str]:
        run = await self._runs.get(run_id)
        run.released = True
        if attempt := self._attempts.get(run_id):
            await attempt.end("reverted")
        await run.save_if_possible()
        await self._journal.undo(self._journal.pending(run_id=run_id))
        await asyncio.gather(*(each.end_jobs() for each in self._targets.open.values() if each.last_run == run_id))
        held = (entry := self._claims.renew(run_id)) is not None and self._claims.holds(entry)
        # An entry that cannot be read does not say whose it is, so it may be this run's.
        unread = [
            undo
            for undo in self._journal.leftovers(target=entry.name if entry else None)
            if run.last and not undo.entry
        ]
        leftovers = _texts([*self._journal.leftovers(run_id=run_id), *unread])
        opened = self._free_claim(run_id, LINGER_SECONDS)
        unwanted = opened and not (opened.kept or keep_open) and (held or opened.name not in self._claims.claimed)
        closing = self._targets.close(opened) if opened and unwanted else None
        await self._claims.save()
        return leftovers + (await closing if closing else [])

    async def _sweep(self, stop_processes: bool, why: str) -> list[str]:
        await asyncio.gather(*(attempt.end("lapsed", why) for attempt in self._attempts.values()))
        await self._journal.undo(self._journal.leftovers() + [undo for undo in self._journal.pending() if undo.running])
        unstopped = await self._targets.close_all() if stop_processes else []
        return _texts(self._journal.leftovers()) + unstopped
