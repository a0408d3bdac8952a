"""Watches an attempt, and renews its lease only while recent evidence shows no stop condition."""

import asyncio
import math
from contextlib import suppress
from typing import Any

from drillyard.activities.runtime.run import MAX_EVIDENCE_AGE, TICK, Run
from drillyard.activities.watching import readings
from drillyard.activities.watching.faults import Faults
from drillyard.errors import Unavailable
from drillyard.judge import live
from drillyard.judge.history import models
from drillyard.records.evidence import Ending, Injected

_RENEW_EVERY = 0.5
_STOP_AT_EVIDENCE_AGE = 5.0


class Observer:
    def __init__(self, run: Run, faults: Faults, injected: Injected) -> None:
        self._run = run
        self._faults = faults
        self._injected = injected
        self._end = injected.at + run.drill.longest(run.drill.stages[injected.stage])
        self._ending: asyncio.Future[tuple[Ending, str]] = asyncio.get_running_loop().create_future()
        self._judged_at = 0.0
        self._jobs_ended_at: float | None = None
        self._violation: readings.Reading | None = None

    async def watch(self) -> Ending:
        # Separate tasks, so that a slow source or renewal never delays a stop condition.
        tasks: list[asyncio.Future[Any]] = [asyncio.create_task(self._judge()), asyncio.create_task(self._renew())]
        if not self._run.drill.tries_cases:  # One case's violation must not end the others. The sampler records it.
            tasks += [asyncio.create_task(self._watch_invariant(name)) for name in self._run.target.invariants]
        try:
            done, _ = await asyncio.wait([self._ending, *tasks], return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        except BaseException:
            # The lease would end the faults too, but seconds later.
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self._faults.end_without_recording(), 1)
            raise
        finally:
            for each in tasks:
                each.cancel()
        if self._violation:
            await self._run.retry_injector(self._faults.end_without_recording)
            await readings.record(self._run, self._violation, "watch", self._run.now())
        return await self._faults.end(*self._ending.result())

    def _end_with(self, why: Ending, detail: str = "") -> None:
        if not self._ending.done():
            self._ending.set_result((why, detail))

    async def _judge(self) -> None:
        run, stage, attempt = self._run, self._injected.stage, self._injected.attempt
        pace = TICK if run.drill.stop_when or run.drill.counted else _RENEW_EVERY
        while True:
            now = run.now()
            evidence_age = self._evidence_age(now)
            if evidence_age > _STOP_AT_EVIDENCE_AGE:
                detail = (
                    f"no new job results or probe samples arrived for {_STOP_AT_EVIDENCE_AGE:g} s, "
                    "so Drillyard could not tell whether it was safe to continue"
                )
                return self._end_with("interrupted", detail)
            if breach := live.breach(run.history, stage, attempt, now):
                return self._end_with("stop_condition", breach)
            if evidence_age <= MAX_EVIDENCE_AGE:
                self._judged_at = now
                if run.drill.counted and now >= self._end:
                    return self._end_with(
                        "interrupted", "its jobs had not all been sent in the time that they may take"
                    )
                if await self._batch_is_over() if run.drill.counted else now >= self._end:
                    return self._end_with(*await self._interference() or ("completed", ""))
                if why := models.overspent(run.history):
                    return self._end_with("spent", why)
            await run.tick(min(pace, self._end - now) if now < self._end else TICK)

    async def _batch_is_over(self) -> bool:
        """Its jobs have ended, and each fault that hit has had its full effect."""
        run, load = self._run, self._run.drill.counted
        if not (load and live.batch_ended(run.history, self._injected.at, load.jobs or 0)):
            return False
        if run.now() < run.history.log.between(self._injected.at, math.inf).ended.max(initial=0.0) + load.linger:
            return False
        if self._jobs_ended_at is None:
            with suppress(Unavailable):
                await self._faults.renew()
            self._jobs_ended_at = run.now()
        attempt = (await run.refresh()).attempt(self._injected.stage, self._injected.attempt)
        return attempt is not None and run.now() >= live.delivered_at(run.history, attempt, self._jobs_ended_at)

    def _evidence_age(self, now: float) -> float:
        """The age of the oldest evidence that a stop condition is judged on."""
        run = self._run
        newest = [run.history.through]
        for probe in {check.metric.name for check in run.drill.stop_when if check.metric.scope == "probe"}:
            read_at, _ = run.last_sample(probe) or (run.opened.at, 0.0)
            newest.append(read_at + run.target.probes[probe].every)
        return now - min(newest)

    async def _renew(self) -> None:
        renewed_for = 0.0
        while True:
            while self._judged_at == renewed_for:
                await asyncio.sleep(TICK)
            renewed_for = self._judged_at
            if ending := await self._interference():
                return self._end_with(*ending)
            # If the injector stays unreachable, its lease expires, and `Faults.end` reports that.
            with suppress(Unavailable):
                lease = await self._faults.renew()
                if lease.state == "reverted":  # The stage filled all of the target's limits.fault_duration.
                    return self._end_with("completed")
                if lease.state != "active":
                    return self._end_with("interrupted", lease.detail)
            await asyncio.sleep(_RENEW_EVERY)

    async def _interference(self) -> tuple[Ending, str] | None:
        control = await self._run.store.control(self._run.id)
        if control.halted:
            return "stopped", "`drillyard stop --all` halted all drills"
        if (control.generator_started or 0) > self._injected.at:
            return "interrupted", "the load restarted while the faults were active"
        return None

    async def _watch_invariant(self, invariant: str) -> None:
        while True:
            await asyncio.sleep(readings.INVARIANTS_EVERY)
            reading = await readings.read(self._run, "invariants", invariant)
            if reading.count:
                self._violation = reading
                return self._end_with("invariant", invariant)
            if reading.error:
                await readings.record(self._run, reading, "watch", self._run.now(), key=f"unread-{invariant}")
