"""One drill: baseline, then for each stage inject, observe, roll back and verify."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from drillyard.activities import baseline, load, opening, sampling, settling, stage
    from drillyard.records.requests import Opening, RunRequest, Step
    from drillyard.records.result import Result
    from drillyard.workflows import lifecycle
    from drillyard.workflows.options import start_step

_Answer = TypeVar("_Answer")
_ATTEMPTS = 3


@workflow.defn(name="drillyard.Drill", failure_exception_types=[Exception])
class DrillWorkflow:
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        self._lifecycle = lifecycle.Lifecycle(request, kinds=("drill",))
        self._request = request
        self._drill = request.drills[0]
        self._run_step = Step(run_id=workflow.info().workflow_id, learn_writes=request.learn_writes)
        self._background: list[workflow.ActivityHandle[None]] = []

    @workflow.run
    async def run(self, request: RunRequest) -> Result:
        return await self._lifecycle.run(self._steps)

    async def _steps(self) -> None:
        searchable = await start_step(
            opening.open_run, Opening(run_id=self._run_step.run_id, request=self._request), "open"
        )
        self._lifecycle.make_searchable(searchable)
        await self._step(opening.claim_target, self._run_step, f"claim target {self._drill.target_name}")
        jobs = start_step(load.send_load, self._run_step, "send load")
        self._background = [jobs, start_step(sampling.sample_target, self._run_step, "sample probes and links")]
        try:
            if not await self._step(baseline.take_baseline, self._run_step, "baseline"):
                return
            for index in range(len(self._drill.stages)):
                if not await self._stage(index):
                    break
            await self._step(load.end_load, self._run_step, "end the load")
            await jobs
            await self._step(settling.settle, self._run_step, "wait for late effects, then read the sources")
        finally:
            for each in self._background:
                each.cancel()

    async def _stage(self, index: int) -> bool:
        """True if the next stage may follow. An interrupted attempt is never resumed: a new one is made."""
        name = self._drill.stages[index].name
        # An exploration tries again by itself, and only the cases that had not ended.
        for attempt in range(1, (1 if self._drill.tries_cases else _ATTEMPTS) + 1):
            at = self._run_step.model_copy(update={"stage": index, "attempt": attempt})
            await self._step(stage.inject, at, f"{name}: inject")
            ending = await self._step(stage.observe, at, f"{name}: observe")
            if ending == "stopped":
                raise lifecycle.StoppedByUser
            clean = await self._step(stage.roll_back, at, f"{name}: roll back")
            if not clean or ending in ("refused", "spent"):
                return False
            after = await self._step(stage.verify, at, f"{name}: verify")
            if after == "harmed" or ending in ("stop_condition", "invariant"):
                return False
            if (ending, after) == ("completed", "recovered"):
                return True
        return False

    async def _step(self, activity: Callable[[Step], Awaitable[_Answer]], at: Step, summary: str) -> _Answer:
        """Runs a step, unless the run was stopped or a background step has failed."""
        self._lifecycle.check_not_stopped()
        handle = start_step(activity, at, summary)
        try:
            while not handle.done():
                await workflow.wait([handle, *self._background], return_when=asyncio.FIRST_COMPLETED)
                for each in [each for each in self._background if each.done()]:
                    self._background.remove(each)
                    each.result()
        finally:
            handle.cancel()
        return handle.result()
