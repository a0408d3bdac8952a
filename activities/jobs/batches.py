"""A counted load: a fixed number of jobs for each phase, a few at a time, and none between the phases."""

import asyncio
from functools import partial

from drillyard.activities.jobs.generator import Generator
from drillyard.activities.jobs.sender import Sender
from drillyard.activities.runtime.run import Run
from drillyard.judge.history import models
from drillyard.spec.drill import Load
from drillyard.system.processor import busy_seconds

_LOOK_EVERY = 0.03
_TIME_TO_RECORD = 0.01
_SPARE_BELOW = 0.8

_Phase = tuple[float, int]
"""When it began, and how many jobs it gets."""


class BatchGenerator(Generator):
    def __init__(self, run: Run, number: int, sender: Sender, load: Load) -> None:
        super().__init__(run, number, sender)
        self._counted, self._count = load, 0
        self._picks = self._even(load)
        self._allowed = load.max_jobs - run.history.job_count if load.max_jobs else None
        # A phase that an earlier generator began is run again from its start, as a new one.
        self._served = self._open_phase()

    def _open_phase(self) -> _Phase | None:
        history, load = self._run.history, self._counted
        if history.attempts:
            last = history.attempts[-1]
            return (last.injected.at, load.jobs or 0) if last.injected and not last.lifted else None
        return (history.baseline.started, load.in_baseline) if history.baseline and not history.baseline_span else None

    async def _reserve(self) -> None:
        while await self._load_goes_on():
            if (phase := self._open_phase()) and phase != self._served:
                self._served = phase
                await self._send_batch(phase)
            await asyncio.sleep(_LOOK_EVERY)
            await self._run.refresh()

    async def _send_batch(self, phase: _Phase) -> None:
        run, load, last_start, busy = self._run, self._counted, 0.0, 0.0
        for place in range(phase[1]):
            while len(self._reserved) + len(self._in_flight) >= (load.concurrency or 1) or self._too_soon(
                last_start, busy
            ):
                await asyncio.sleep(_TIME_TO_RECORD)
            job_id = f"{run.opened.job_prefix}-{self._number}-{self._count}"
            await run.retry_injector(partial(run.injector.next_job, run.id, job_id if load.one_at_a_time else None))
            await run.refresh()
            spent = self._allowed is not None and self._count >= self._allowed
            if spent or models.overspent(run.history) or self._open_phase() != phase or not await self._load_goes_on():
                return
            pick = load.mix[place % len(load.mix)] - 1 if load.mix else next(self._picks).mix
            due = max(run.now(), phase[0]) + _TIME_TO_RECORD
            await self._record_intents(self._count, due, [self._arrival(0.0, pick)])
            self._count, last_start, busy = self._count + 1, due, busy_seconds()

    def _too_soon(self, last_start: float, busy_then: float) -> bool:
        passed, exploring = self._run.now() - last_start, self._run.drill.exploring
        if exploring and exploring.soonest is not None and exploring.soonest <= passed < self._counted.every:
            return busy_seconds() - busy_then > _SPARE_BELOW * passed
        return passed < self._counted.every
