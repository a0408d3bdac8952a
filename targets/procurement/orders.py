"""One Temporal workflow an order, with the handoff to a planner as its child."""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from drillyard.targets.procurement.messages import Order, Task
from drillyard.targets.procurement.settings import current


@dataclass(frozen=True)
class Progress:
    task: Task
    started: float
    planned: float | None = None
    reason: str = ""


async def _step(name: str, argument: Task | Progress) -> Task:
    policies, timings = current().policies, current().timings
    result: Task = await workflow.execute_activity(
        name,
        argument,
        result_type=Task,
        start_to_close_timeout=timedelta(seconds=timings.step_timeout),
        heartbeat_timeout=timedelta(seconds=timings.heartbeat_timeout) if policies.heartbeats else None,
        # With a retry budget, each failure also says how long to back off.
        retry_policy=RetryPolicy(
            initial_interval=timedelta(milliseconds=10),
            backoff_coefficient=1,
            maximum_attempts=6 if policies.retry_budget else 3,
        ),
    )
    return result


@workflow.defn(name="Handoff", sandboxed=False)
class HandoffWorkflow:
    @workflow.run
    async def run(self, task: Task) -> Task:
        return await _step("plan", task)


@workflow.defn(name="Order", sandboxed=False)
class OrderWorkflow:
    _progress: Progress

    @workflow.run
    async def run(self, order: Order) -> dict[str, str]:
        timings, started = current().timings, workflow.info().workflow_start_time.timestamp()
        deadline = started + timings.cutoff - timings.closing_reserve
        self._progress = Progress(Task(order, deadline), started)

        work = asyncio.create_task(self._fulfil())
        await workflow.wait([work], timeout=max(0.001, started + timings.cutoff - workflow.time()))
        if not work.done():
            work.cancel()
            return await self._give_up("the cutoff passed")
        try:
            return {"state": work.result().state}
        except FailureError as failure:
            cause: BaseException = failure
            while isinstance(cause.__cause__, FailureError):
                cause = cause.__cause__
            return await self._give_up(str(cause))

    async def _fulfil(self) -> Task:
        info = workflow.info()
        planned = await workflow.execute_child_workflow(
            HandoffWorkflow.run, self._progress.task, id=f"{info.workflow_id}/handoff", task_timeout=info.task_timeout
        )
        self._progress = replace(self._progress, task=planned, planned=workflow.time())
        return await _step("fulfil", self._progress)

    async def _give_up(self, reason: str) -> dict[str, str]:
        timings = current().timings
        state = await workflow.execute_activity(
            "give_up",
            replace(self._progress, reason=reason),
            result_type=str,
            start_to_close_timeout=timedelta(seconds=timings.retry_budget),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=max(1, timings.hedge_after))),
        )
        return {"state": state, "reason": reason}
