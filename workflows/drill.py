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
        self._life = lifecycle.Lifecycle(request, kinds=("drill",))
        self._request = request
        self._drill = request.drills[0]
        self._whole = Step(run_id=workflow.info().workflow_id, learn_writes=request.learn_writes)
        self._beside: list[workflow.ActivityHandle[None]] = []

    @workflow.run
    async def run(self, request: RunRequest) -> Result:
        return await self._life.live(self._story)

    async def _story(self) -> None:
        searchable = await start_step(
            opening.open_run, Opening(run_id=self._whole.run_id, request=self._request), "open"
        )
        self._life.make_searchable(searchable)
        await self._step(opening.claim_target, self._whole, f"claim target {self._drill.target_name}")
        jobs = start_step(load.send_load, self._whole, "send load")
        self._beside = [jobs, start_step(sampling.sample_target, self._whole, "sample probes and links")]
        try:
            if not await self._step(baseline.take_baseline, self._whole, "baseline"):
                return
            for index in range(len(self._drill.stages)):
                if not await self._stage(index):
                    break
            await self._step(load.end_load, self._whole, "end the load")
            await jobs
            await self._step(settling.settle, self._whole, "settle, and read the records")
        finally:
            for each in self._beside:
                each.cancel()

    async def _stage(self, index: int) -> bool:
        """True where the next stage may follow. An interrupted attempt is never resumed: a new one is made."""
        name = self._drill.stages[index].name
        for attempt in range(1, _ATTEMPTS + 1):
            at = self._whole.model_copy(update={"stage": index, "attempt": attempt})
            await self._step(stage.inject, at, f"{name}: inject")
            ending = await self._step(stage.observe, at, f"{name}: observe")
            if ending == "stopped":
                raise lifecycle.Halted
            clean = await self._step(stage.roll_back, at, f"{name}: roll back")
            if not clean or ending == "refused":
                return False
            after = await self._step(stage.verify, at, f"{name}: verify")
            if after == "harmed" or ending in ("stop_condition", "invariant"):
                return False
            if (ending, after) == ("completed", "recovered"):
                return True
        return False

    async def _step(self, activity: Callable[[Step], Awaitable[_Answer]], at: Step, summary: str) -> _Answer:
        """Runs a step, unless the run was stopped or what goes on beside the steps has failed."""
        self._life.check_not_stopped()
        handle = start_step(activity, at, summary)
        try:
            while not handle.done():
                await workflow.wait([handle, *self._beside], return_when=asyncio.FIRST_COMPLETED)
                for each in [each for each in self._beside if each.done()]:
                    self._beside.remove(each)
                    each.result()
        finally:
            handle.cancel()
        return handle.result()
