"""A team's workflow that calls `run_drill`, whose commands are then part of that team's histories."""

from temporalio import workflow

from drillyard import Drill
from drillyard.workflows import run_drill


@workflow.defn(name="Gate", sandboxed=False)
class GateWorkflow:
    @workflow.run
    async def run(self, drill: Drill) -> bool:
        return (await run_drill(drill, labels={"version": "7"})).ok
