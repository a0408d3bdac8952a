"""The faults of one attempt. They last while the lease is renewed, and never past the hard expiry."""

import asyncio
import itertools
import logging
import math
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

from drillyard.errors import DrillyardError, Refused
from drillyard.records import wire
from drillyard.records.evidence import Hit
from drillyard.records.wire import LEASE_SECONDS
from drillyard.spec.control_groups import is_treated
from drillyard.spec.faults import Fault, Latency, LinkFault, ProcessFault
from drillyard.targets.injector.control.journal import Journal, NewEntry, PendingUndo
from drillyard.targets.injector.control.limits import LEAST_OF_A_STAGE
from drillyard.targets.injector.control.open_targets import OpenTarget
from drillyard.targets.injector.control.runs import Applied, Run
from drillyard.targets.injector.faults.host import HOST_FAULTS
from drillyard.targets.injector.faults.host.base import AnyHostFault, HostContext
from drillyard.targets.injector.faults.host.kill_job import KillJob
from drillyard.targets.injector.link import Link
from drillyard.targets.injector.proxy.matching import MAX_LABEL

log = logging.getLogger(__name__)

MOST_UNSEEN_HITS = 5000
_WATCHED_WITHIN = 2.5
"""A lease that was renewed this recently shows that the worker is still watching."""
Ending = Literal["lapsed", "reverted"]


def resolved(faults: Sequence[Fault], delays: Mapping[int, float]) -> list[Fault]:
    """With each `times_jitter` turned into its delay."""
    result = list(faults)
    for index, fault in enumerate(faults):
        if isinstance(fault, Latency) and fault.delay is None:
            if index not in delays:
                raise Refused(
                    f"{fault} takes its delay from `times_jitter`, but too few round trips crossed the link in "
                    "the baseline to measure its jitter: make the baseline longer, or give a `delay`"
                )
            delay = delays[index]
            result[index] = fault.model_copy(
                update={"delay": delay, "times_jitter": None, "jitter": min(fault.jitter, delay)}
            )
    return result


class _Tally:
    """Counts every hit of a fault, and keeps the newest of those that are not yet recorded."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        self.count = 0
        self.miss = ""
        self._hits: deque[Hit] = deque(maxlen=MOST_UNSEEN_HITS)
        self._scrub = scrub

    def hit(self, hit: Hit) -> None:
        self.count += 1
        on = self._scrub(hit.on)[:MAX_LABEL]
        self._hits.append(hit if on == hit.on else hit.model_copy(update={"on": on}))

    def missed(self, reason: str) -> None:
        self.miss = self._scrub(reason)

    def since(self, seen: int) -> wire.FaultHits:
        while self._hits and self.count - len(self._hits) < seen:
            self._hits.popleft()
        return wire.FaultHits(count=self.count, first=self.count - len(self._hits), hits=list(self._hits))


class Attempt:
    def __init__(
        self,
        request: wire.Inject,
        faults: list[Fault],
        time_left: float,
        opened: OpenTarget,
        run: Run,
        journal: Journal,
    ) -> None:
        """Begins to apply the faults. They end within `time_left` seconds, whatever happens."""
        self.fence, self.opened, self.faults = request.fence, opened, faults
        self.state: Literal["active"] | Ending = "active"
        self.refusal = ""
        self.quick_undos: list[asyncio.Task[None]] = []
        self.undoing: asyncio.Task[None] | None = None
        self._ticket, self._run, self._journal = request.ticket, run, journal
        self._duration = request.ticket.drill.longest(request.ticket.drill.stages[self.fence.stage])
        self._first_job, self._time_left = request.first_job, time_left
        self._applied_at: float | None = None
        self._lifted_at: float | None = None
        self._detail = ""
        self._tallies = [_Tally(opened.target.scrub) for _ in faults]
        self._on_host = {
            index: self._implementation(fault)(fault, self._context(index))
            for index, fault in enumerate(faults)
            if not isinstance(fault, LinkFault)
        }
        self._pending: dict[int, list[PendingUndo]] = {index: [] for index in self._on_host}
        self._on_links: defaultdict[Link, list[str]] = defaultdict(list)
        self._began = time.monotonic()
        self._renewed, self._expiry, self._cap = self._began, math.inf, self._began + time_left
        self._timer = asyncio.get_running_loop().call_later(min(LEASE_SECONDS, time_left), self._check)
        run.fence_off(self.fence)
        run.last = self._record = Applied(fence=self.fence, duration=self._duration, applied_at=time.time())
        self.applying = asyncio.create_task(self._apply())

    def renew(self) -> None:
        """The clock is read first: a lease that ran out while this process was held up stays lapsed."""
        self._check()
        self._renewed = time.monotonic()

    def end(self, state: Ending, detail: str = "") -> asyncio.Task[None]:
        """Link faults are off on return. The task ends when the whole undo has been tried."""
        if self.undoing is None:
            self.state, self._detail, self._lifted_at = state, detail, time.time()
            self._timer.cancel()
            for fault in self._on_host.values():
                fault.end()
            if any(self._pending.values()) and self._applied_at is None:
                self._applied_at = self._record.applied_at
            for link, keys in self._on_links.items():
                link.remove(*keys)
            undos = self._start_undoing()
            self._run.spent += time.monotonic() - self._began
            ended = {"lifted_at": self._lifted_at, "state": state, "detail": detail}
            applied_at = self._applied_at or self._record.applied_at
            self._run.last = self._record.model_copy(update={"applied_at": applied_at, **ended})
            self.undoing = asyncio.create_task(self._finish_undoing(undos))
            log.info("%s: %s %s%s", self.opened.name, self.fence, state, detail and f": {detail}")
        return self.undoing

    def lease(self, seen: Sequence[int], leftovers: list[str]) -> wire.Lease:
        misses = [f"{fault}: {t.miss}" for fault, t in zip(self.faults, self._tallies, strict=True) if t.miss]
        counts = itertools.chain(seen, itertools.repeat(0))
        return wire.Lease(
            now=time.time(),
            state=self.state,
            applied_at=self._applied_at,
            lifted_at=self._lifted_at,
            faults=[tally.since(count) for tally, count in zip(self._tallies, counts, strict=False)],
            leftovers=leftovers,
            detail="; ".join(filter(None, [self._detail, *misses])),
        )

    def _check(self) -> None:
        self._timer.cancel()
        now = time.monotonic()
        if now >= self._cap:
            ran = self._applied_at is not None and time.time() - self._applied_at >= self._duration * LEAST_OF_A_STAGE
            if ran and now < self._renewed + _WATCHED_WITHIN:
                self.end("reverted")
            else:
                self.end("lapsed", "the time that the target allows for faults (limits.fault_duration) ran out")
        elif now >= self._expiry:
            self.end(
                "lapsed",
                ("the stage's time ran out with no rollback from the worker, so the injector ended the faults itself"),
            )
        elif now >= self._renewed + LEASE_SECONDS:
            self.end(
                "lapsed",
                (
                    f"the lease was not renewed for {LEASE_SECONDS:g}s, so the injector assumed that the worker had "
                    "died and ended the faults"
                ),
            )
        elif self.state == "active":
            left = min(self._cap, self._expiry, self._renewed + LEASE_SECONDS) - now
            self._timer = asyncio.get_running_loop().call_later(max(left, 0.001), self._check)

    def _implementation(self, fault: Fault) -> type[AnyHostFault]:
        target = self.opened.target.live
        if not isinstance(fault, ProcessFault):
            return HOST_FAULTS[fault.kind]["process"]
        if target.is_job_process(fault.process):
            return KillJob
        return HOST_FAULTS[fault.kind][target.processes[fault.process].backend]

    def _job_id(self, fault: Fault) -> str | None:
        if fault.only_job is None:
            return None
        if self._first_job is None:
            raise Refused(f"the {fault} is aimed at one job, but the worker did not say which job is the first")
        generator, first = self._first_job
        return f"{self._ticket.job_prefix}-{generator}-{first + fault.only_job - 1}"

    def _takes(self, share: float | None, job_id: str) -> bool:
        return share is None or bool(is_treated(int(job_id.rpartition("-")[2]), share, self._ticket.seed))

    def _seed(self, index: int) -> int:
        # The same for every attempt, and for every run with this seed.
        return zlib.crc32(f"{self._ticket.seed}/{self.fence.stage}/{index}".encode())

    def _context(self, index: int) -> HostContext:
        def new_entry() -> NewEntry:
            self._pending[index].append(pending := self._journal.new(self.opened.name))
            return NewEntry(self._journal, self.fence, pending)

        opened, tally = self.opened, self._tallies[index]
        return HostContext(
            opened.target,
            opened.slots,
            self.fence.run_id,
            self._seed(index),
            new_entry,
            tally.hit,
            tally.missed,
            opened.command_jobs,
            min(self._duration + LEASE_SECONDS, self._time_left),
        )

    async def _apply(self) -> None:
        self.refusal = "the injector met an unexpected error; see its log"
        try:
            await self._run.save_or_refuse()
            # Commands, which are the slowest, go first, so that the faults come on together as nearly as they can.
            for each in sorted(self._on_host.values(), key=lambda each: not each.undo_model.one_at_a_time):
                if each.spec.at is None:
                    await each.apply()
            if self.state == "active":
                self._arm_links()
                self._applied_at, self._expiry = time.time(), time.monotonic() + self._duration + LEASE_SECONDS
                self._check()
                log.info("%s: %s applied: %s", self.opened.name, self.fence, ", ".join(map(str, self.faults)))
            self.refusal = ""
        except DrillyardError as error:
            self.refusal = self.opened.target.scrub(str(error))
        finally:
            if self.refusal:
                self.end("lapsed", self.refusal)

    def _arm_links(self) -> None:
        prefix = self._ticket.job_prefix
        for index, fault in enumerate(self.faults):
            key = f"{self.fence}/{index}"
            if isinstance(fault, LinkFault):
                link = self.opened.links[fault.link]
                self._on_links[link].append(key)
                link.add(
                    key,
                    fault,
                    seed=self._seed(index),
                    job_prefix=prefix,
                    on_hit=self._tallies[index].hit,
                    only_job=self._job_id(fault),
                    takes_job=partial(self._takes, fault.jobs),
                )
            elif fault.at:
                link, armed = self.opened.links[fault.at.link], self._on_host[index]
                self._on_links[link].append(key)
                link.add_trigger(
                    key,
                    fault.at,
                    job_prefix=prefix,
                    fire=armed.fire,
                    client=armed.client_fate,
                    only_job=self._job_id(fault),
                )

    def _start_undoing(self) -> list[asyncio.Task[None]]:
        """Each host fault is undone by itself, except those whose undos must run one at a time."""
        in_turn = {index: fault for index, fault in self._on_host.items() if fault.undo_model.one_at_a_time}
        tasks = []
        for index, fault in self._on_host.items():
            if index not in in_turn:
                tasks.append(asyncio.create_task(self._undo({index: fault})))
                if fault.undone_at_once:
                    self.quick_undos.append(tasks[-1])
        return [*tasks, asyncio.create_task(self._undo(in_turn))]

    async def _undo(self, faults: Mapping[int, AnyHostFault]) -> None:
        await asyncio.gather(*(fault.wait_until_idle() for fault in faults.values()))
        await self._journal.undo([pending for index in faults for pending in self._pending[index]])
        for fault in faults.values():
            fault.after_undo()

    async def _finish_undoing(self, undos: list[asyncio.Task[None]]) -> None:
        await asyncio.gather(*undos)
        await self._run.save_if_possible()
