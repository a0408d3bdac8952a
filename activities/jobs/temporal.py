"""A job that is a Temporal workflow."""

import asyncio
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import TimeoutError as WorkflowTimeout
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from drillyard.activities.jobs.sender import ConnectedSender, Job, LateAnswer, Sender
from drillyard.activities.runtime.run import Run
from drillyard.errors import Unavailable
from drillyard.spec.jobs import TemporalJob
from drillyard.spec.templates import render, render_text

_REFUSALS = (
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
)


class TemporalSender(ConnectedSender[Client]):
    def __init__(self, spec: TemporalJob) -> None:
        super().__init__()
        self._spec = spec

    async def _connect(self) -> Client:
        try:
            return await Client.connect(self._spec.address, namespace=self._spec.namespace, api_key=self._spec.api_key)
        except RuntimeError as error:
            raise Unavailable(str(error)) from None

    async def _send_over(self, connection: Client, job: Job) -> None:
        spec = self._spec
        try:
            # The SDK may repeat this call, under a request id by which the server starts the workflow once.
            handle = await connection.start_workflow(
                spec.workflow,
                args=[render(each, job.variables) for each in spec.args],
                id=render_text(spec.id, job.variables),
                task_queue=spec.task_queue,
                task_timeout=timedelta(seconds=spec.task_timeout) if spec.task_timeout else None,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            return job.end("failed", "a workflow with this id already exists. Check that the job's `id` is unique")
        except RPCError as error:
            return job.end("failed" if error.status in _REFUSALS else "unknown", error.message)
        job.accepted = True
        while True:
            try:
                return job.end_with_answer(spec.capture, spec.result, await handle.result())
            except WorkflowFailureError as error:
                return job.end("timeout" if isinstance(error.cause, WorkflowTimeout) else "failed", str(error.cause))
            except RPCError as error:
                job.error = error.message
                await asyncio.sleep(0.1)

    async def ask_again(self, job: Job) -> LateAnswer:
        if self._connection is None:
            return "unknown"
        handle = self._connection.get_workflow_handle(render_text(self._spec.id, job.variables))
        try:
            if (await handle.describe()).status == WorkflowExecutionStatus.RUNNING:
                return "unfinished"
            job.end_with_answer({}, self._spec.result, await handle.result())
        except WorkflowFailureError as error:
            # Temporal gave up on a workflow that never finished.
            return "unfinished" if isinstance(error.cause, WorkflowTimeout) else "failed"
        except RPCError:
            return "unknown"
        return "unknown" if job.outcome == "unknown" else job.late_answer


async def open_sender(spec: TemporalJob, _run: Run) -> Sender:
    return await TemporalSender(spec).connect_early()
