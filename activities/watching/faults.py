"""One attempt's faults at the injector, and the evidence of what they did."""

from drillyard.activities.runtime.run import Run
from drillyard.records.evidence import Ending, Hits, Injected, Lifted, RolledBack
from drillyard.records.requests import Step
from drillyard.records.wire import Fence, Lease


class Faults:
    def __init__(self, run: Run, at: Step) -> None:
        self._run = run
        self._at = at
        self._fence = Fence(run_id=at.run_id, stage=at.stage, attempt=at.attempt)
        self._declared = run.drill.stages[at.stage].faults
        self._seen = [0] * len(self._declared)
        self._counts = [0] * len(self._declared)

    @property
    def injected(self) -> Injected | None:
        attempt = self._run.history.attempt(self._at.stage, self._at.attempt)
        return attempt.injected if attempt else None

    @property
    def lifted(self) -> Lifted | None:
        attempt = self._run.history.attempt(self._at.stage, self._at.attempt)
        return attempt.lifted if attempt else None

    async def inject(self) -> None:
        ticket = self._run.ticket(self._at.learn_writes)
        delays = {
            index: delay
            for index, fault in enumerate(self._declared)
            if (delay := self._run.history.relative_delay(fault))
        }
        first = self._run.history.log.next_job if any(fault.only_job for fault in self._declared) else None
        await self._record(
            await self._run.retry_injector(lambda: self._run.injector.inject(ticket, self._fence, delays, first))
        )

    async def renew(self) -> Lease:
        lease = await self._run.injector.renew(self._fence, self._seen)
        await self._record(lease)
        return lease

    async def end_without_recording(self) -> Lease:
        """Stops the faults and records nothing, for when the evidence database may be unreachable."""
        return await self._run.injector.lift(self._fence, self._seen)

    async def end(self, why: Ending, detail: str = "") -> Ending:
        """Stops the faults and returns the recorded reason. An expired lease makes the attempt `interrupted`."""
        lease = await self._run.retry_injector(self.end_without_recording)
        # Links go down with the injector, so its crash can also be what breached a stop condition.
        if lease.state == "lapsed" and why in ("completed", "stop_condition"):
            why, detail = "interrupted", lease.detail
        elif why == "completed":
            detail = lease.detail  # It says why a fault never hit, if one did not.
        if lease.halted and why in ("interrupted", "refused"):
            why = "stopped"
        return await self._record_end(lease, why, detail)

    async def roll_back(self, why: Ending = "interrupted") -> list[str]:
        lease = await self._run.retry_injector(lambda: self._run.injector.revert(self._fence, self._seen))
        await self._record_end(lease, why, lease.detail)
        done = RolledBack(at=self._run.now(), stage=self._at.stage, attempt=self._at.attempt, leftovers=lease.leftovers)
        await self._run.record(done, self._key("rolled-back"))
        return lease.leftovers

    async def _record_end(self, lease: Lease, why: Ending, detail: str) -> Ending:
        at = (lease.lifted_at or lease.now) + self._run.injector_skew(lease.now)
        await self._record(lease)
        lifted = Lifted(at=at, stage=self._at.stage, attempt=self._at.attempt, why=why, detail=detail)
        await self._run.record(lifted, self._key("lifted"))
        await self._run.refresh()
        return (self.lifted or lifted).why

    async def _record(self, lease: Lease) -> None:
        run, stage, attempt = self._run, self._at.stage, self._at.attempt
        skew = run.injector_skew(lease.now)
        if lease.applied_at is not None and not self.injected:
            await run.record(Injected(at=lease.applied_at + skew, stage=stage, attempt=attempt), self._key("injected"))
        for index, fault in enumerate(lease.faults):
            if fault.count <= self._counts[index]:
                continue
            hits = [hit.model_copy(update={"at": hit.at + skew}) for hit in fault.hits]
            await run.record(
                Hits(
                    at=run.now(),
                    stage=stage,
                    attempt=attempt,
                    fault=index,
                    count=fault.count,
                    first=fault.first,
                    hits=hits,
                ),
                self._key(f"hits-{index}-{fault.count}"),
            )
            self._seen[index], self._counts[index] = fault.first + len(hits), fault.count

    def _key(self, what: str) -> str:
        return f"{self._at.stage}-{self._at.attempt}-{what}"
