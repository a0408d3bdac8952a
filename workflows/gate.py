"""Running a drill from inside another workflow."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

with workflow.unsafe.imports_passed_through():
    from drillyard.records.requests import RunRequest
    from drillyard.records.result import Result
    from drillyard.spec.authorization import Authorization
    from drillyard.spec.drill import Drill, Suite
    from drillyard.workflows.options import TASK_TIMEOUT, await_uncancellable

_WORKER_WITHIN = timedelta(seconds=3)


async def run_drill(
    drill: Drill | Suite,
    *,
    task_queue: str = "drillyard",
    run_id: str | None = None,
    seed: int | None = None,
    repeat: int = 1,
    labels: Mapping[str, str] | None = None,
    authorizations: Sequence[Authorization] = (),
) -> Result:
    """Runs a drill or suite as a child of the calling workflow.

    If the caller is cancelled, this waits for the rollback and then raises the cancellation.
    """
    request = RunRequest(
        drill=None if isinstance(drill, Suite) else drill,
        suite=drill if isinstance(drill, Suite) else None,
        seed=seed,
        repeat=repeat,
        labels=dict(labels or {}),
        authorizations=list(authorizations),
    )
    run_id = run_id or f"{workflow.now():%Y%m%d-%H%M%S}-{workflow.uuid4().hex[:6]}"
    if workflow.patched("drillyard-looks-for-a-worker"):
        await _warn_if_no_worker(task_queue, run_id)
    return await run_child(request, run_id, task_queue)


async def _warn_if_no_worker(task_queue: str, run_id: str) -> None:
    """A workflow cannot ask who polls a queue. So it sends a step that changes nothing, and that every release has."""
    try:
        await workflow.execute_activity(
            "drillyard.count_skipped",
            "-",
            task_queue=task_queue,
            schedule_to_start_timeout=_WORKER_WITHIN,
            start_to_close_timeout=_WORKER_WITHIN,
            retry_policy=RetryPolicy(maximum_attempts=1),
            summary=f"check that a Drillyard worker polls task queue {task_queue}"[:150],
        )
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise asyncio.CancelledError from None
        workflow.logger.warning(
            "no Drillyard worker answers on task queue %s, so drill %s will wait until one does. "
            "Start one with `drillyard worker` or `drillyard up`, or give run_drill the `task_queue` that yours polls.",
            task_queue,
            run_id,
        )


async def run_child(request: RunRequest, run_id: str, task_queue: str | None = None) -> Result:
    starting = asyncio.ensure_future(
        workflow.start_child_workflow(
            request.workflow,
            request,
            id=run_id,
            task_queue=task_queue,
            result_type=Result,
            task_timeout=TASK_TIMEOUT,
            # By default a child is terminated with its parent. Cancelled, it rolls back.
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            static_summary=request.name,
        )
    )
    try:
        result: Result = await asyncio.shield(await asyncio.shield(starting))
    except asyncio.CancelledError:
        # A cancelled drill ends with a result, which alone would let the caller go on as if nothing had happened.
        child = await await_uncancellable(starting)
        child.cancel()
        await await_uncancellable(asyncio.ensure_future(workflow.wait([child])))
        raise
    return result
