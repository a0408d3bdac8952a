"""Whether a stack still has work, and so must stay up."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from drillyard.errors import Unavailable
from drillyard.stack.connections import connect_temporal
from drillyard.stack.home import Plan
from drillyard.targets.injector.control.client import InjectorClient

_TIMEOUT = 10.0


@dataclass(frozen=True)
class PendingWork:
    until: str
    """Completes the sentence "The stack will keep running until ..."."""
    long_running: bool
    """False for what a run that has just ended is still finishing."""


async def pending_work(plan: Plan, unfinished: Iterable[str] = ()) -> PendingWork | None:
    """`unfinished` are runs that may be too new for Temporal's search to list. Raises `Unavailable` if in doubt."""
    if "temporal" not in plan.wanted:
        return None
    try:
        async with asyncio.timeout(_TIMEOUT), InjectorClient(plan.address("guardian"), plan.token) as injector:
            client = await connect_temporal({"target_host": plan.address("temporal")})
            for run_id in unfinished:
                if await _is_running(client, run_id):
                    return PendingWork(f"run {run_id} has ended", long_running=True)
            # Targets run their own workflows on this server, on other queues.
            queue = plan.task_queue.replace("\\", "\\\\").replace("'", "\\'")
            async for workflow in client.list_workflows(f"TaskQueue = '{queue}' and ExecutionStatus = 'Running'"):
                if await _is_running(client, workflow.id):
                    return PendingWork(f"workflow {workflow.id} has ended", long_running=False)
            status = await injector.status()
    except (RPCError, TimeoutError) as error:
        raise Unavailable(f"the local stack does not answer: {error}") from None
    if status.leftovers:
        return PendingWork("its leftover faults are undone. Run `drillyard sweep` to undo them.", long_running=True)
    if status.faults or status.claims:
        return PendingWork("the injector has released its targets", long_running=False)
    return None


async def _is_running(client: Client, workflow_id: str) -> bool:
    """The search index lags, so each workflow is asked for directly."""
    try:
        return (await client.get_workflow_handle(workflow_id).describe()).status == WorkflowExecutionStatus.RUNNING
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise
