"""Several drills, or several runs of one, as one durable workflow with one verdict."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from drillyard.activities import groups
    from drillyard.records.requests import Opening, RunRequest
    from drillyard.records.result import Result
    from drillyard.workflows import lifecycle
    from drillyard.workflows.gate import run_child
    from drillyard.workflows.options import start_step


@workflow.defn(name="drillyard.Suite", failure_exception_types=[Exception])
class SuiteWorkflow:
    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        self._lifecycle = lifecycle.Lifecycle(request, kinds=("suite", "repeat"))
        self._request = request

    @workflow.run
    async def run(self, request: RunRequest) -> Result:
        return await self._lifecycle.run(self._steps)

    async def _steps(self) -> None:
        run_id = workflow.info().workflow_id
        searchable = await start_step(groups.open_group, Opening(run_id=run_id, request=self._request), "open")
        self._lifecycle.make_searchable(searchable)
        for number, member in enumerate(self._request.members(run_id), 1):
            self._lifecycle.check_not_stopped()
            result = await run_child(member, f"{run_id}.{number}")
            if result.cleanup == "unconfirmed":
                return
            if result.status == "stopped" and result.verdict != "fail":
                raise lifecycle.StoppedByUser
