"""Deploy to staging, drill it, then promote or roll back."""

from datetime import timedelta

from temporalio import workflow

from drillyard import Drill, Suite
from drillyard.workflows import run_drill

with workflow.unsafe.imports_passed_through():
    from pydantic import BaseModel

    from activities import Deployment, Environments

_STEP = timedelta(minutes=5)


class Release(BaseModel):
    version: str
    drill: Drill | Suite
    drill_queue: str


class Outcome(BaseModel):
    promoted: bool
    run_id: str
    reason: str


@workflow.defn
class ReleaseWorkflow:
    @workflow.run
    async def run(self, release: Release) -> Outcome:
        previous = await workflow.execute_activity_method(
            Environments.deployed_version, "staging", start_to_close_timeout=_STEP
        )
        passed = False
        try:
            await _deploy("staging", release.version)
            result = await run_drill(release.drill, task_queue=release.drill_queue, labels={"version": release.version})
            passed = result.ok
        finally:
            # Also where the release is cancelled, by which time run_drill has waited for the faults to be lifted.
            if not passed:
                await _deploy("staging", previous)
        if passed:
            await _deploy("production", release.version)
        return Outcome(promoted=passed, run_id=result.run_id, reason=result.reason)


async def _deploy(environment: str, version: str) -> None:
    await workflow.execute_activity_method(
        Environments.deploy, Deployment(environment, version), start_to_close_timeout=_STEP
    )
