"""An exploration: one drill after another, each chosen from the results of those before it."""

import asyncio

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from drillyard.activities import explore, groups
    from drillyard.records.requests import Opening, RunRequest, Turn
    from drillyard.records.result import Result
    from drillyard.workflows import lifecycle
    from drillyard.workflows.gate import run_child
    from drillyard.workflows.options import start_step

# Each drill adds about twenty events and its result to this workflow's history.
_MAX_DRILLS = 200


@workflow.defn(name="drillyard.Explore", failure_exception_types=[Exception])
class ExploreWorkflow:
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        self._lifecycle = lifecycle.Lifecycle(request, kinds=("exploration",))
        self._request = request

    @workflow.run
    async def run(self, request: RunRequest) -> Result:
        return await self._lifecycle.run(self._steps)

    async def _steps(self) -> None:
        run_id, request = workflow.info().workflow_id, self._request
        assert request.exploration is not None
        self._lifecycle.make_searchable(
            await start_step(groups.open_group, Opening(run_id=run_id, request=request), "open")
        )
        end = workflow.time() + request.exploration.budget
        for number in range(1, _MAX_DRILLS + 1):
            self._lifecycle.check_not_stopped()
            turn = Turn(run_id=run_id, request=request, left=end - workflow.time())
            drill = (await start_step(explore.choose_drill, turn, "choose the next drill")).drill
            self._lifecycle.check_not_stopped()
            if drill is None or workflow.time() >= end:
                return
            # Cases follow each other closely, so the target's processes stay up between them.
            by_case = drill.exploring is not None
            fields = {"drill": drill, "parent": run_id, "learn_writes": by_case, "keep_open": by_case}
            member = request.model_copy(update={**fields, "exploration": None})
            try:
                result = await asyncio.wait_for(run_child(member, f"{run_id}.{number}"), end - workflow.time())
            except TimeoutError:
                return
            if result.cleanup == "unconfirmed":
                return
            if result.status == "stopped" and result.verdict != "fail":
                raise lifecycle.StoppedByUser
