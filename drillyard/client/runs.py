"""Starting, following and stopping runs from outside a workflow."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.evidence.store import Store
from drillyard.records.requests import HALTED, RunRequest
from drillyard.records.result import Result, abandoned
from drillyard.workflows.options import TASK_TIMEOUT, check_run_id, undertaker_id

_RPC_TIMEOUT = timedelta(seconds=15)
_POLL = 0.1
_ASK_TEMPORAL_EVERY_POLLS = 10
_LONGEST_OUTAGE = 600.0


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@contextmanager
def temporal_errors() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise Unavailable(f"a request to Temporal failed: {error.message}") from None


class Runs:
    def __init__(self, client: Client, store: Store, task_queue: str) -> None:
        self._client = client
        self._store = store
        self._task_queue = task_queue

    async def start(self, request: RunRequest, run_id: str | None = None) -> str:
        """Starts the run, or attaches to the one that has this id."""
        heading = request.heading(check_run_id(run_id or new_run_id()))
        if await self._store.has(heading):
            return heading.run_id
        if await self._store.halted():
            raise Refused(HALTED)
        with temporal_errors(), suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                request.workflow,
                request,
                id=heading.run_id,
                task_queue=self._task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                task_timeout=TASK_TIMEOUT,
                rpc_timeout=_RPC_TIMEOUT,
            )
        # The workflow lists itself too, but only once a worker has taken it.
        await self._store.begin(heading)
        return heading.run_id

    async def result(self, run_id: str) -> Result:
        """The current result. If no workflow is left to finish the run, it is recorded as abandoned."""
        result = await self._stored(run_id)
        if (
            result.status != "running"
            or await self._is_running(run_id)
            or await self._is_running(undertaker_id(run_id))
        ):
            return result
        untouched = (await self._store.control(run_id)).records == 0 and not await self._store.results(parent=run_id)
        reason = f"the run's Temporal workflow ended without a result: {await self._cause_of_end(run_id)}"
        await self._store.finish(abandoned(result, reason, untouched=untouched))
        return await self._stored(run_id)

    async def finish_abandoned(self) -> None:
        """Ends the runs whose workflow has ended. One that Temporal does not know may be another namespace's."""
        for listed in await self._store.results(running=True):
            if await self._status(listed.run_id) not in (None, WorkflowExecutionStatus.RUNNING):
                await self.result(listed.run_id)

    async def wait(self, run_id: str) -> Result:
        """Waits for the end of the run, through restarts of Temporal and PostgreSQL."""
        clock = asyncio.get_running_loop().time
        last_contact, polls = clock(), 0
        while True:
            polls += 1
            try:
                result = await (self._stored(run_id) if polls % _ASK_TEMPORAL_EVERY_POLLS else self.result(run_id))
            except Unavailable:
                if clock() - last_contact > _LONGEST_OUTAGE:
                    raise
            else:
                if result.status != "running":
                    return result
                last_contact = clock()
            await asyncio.sleep(_POLL)

    async def stop(self, run_id: str) -> None:
        """Asks the run to roll back and end. `wait` tells when it has."""
        with temporal_errors(), _unless_gone():
            await self._client.get_workflow_handle(run_id).cancel(rpc_timeout=_RPC_TIMEOUT)

    async def halt(self) -> list[str]:
        """Stops every run, and refuses new ones until `resume`. Gives the ids of those that were running."""
        await self._store.set_halted(True)
        running = [result.run_id for result in await self._store.results(running=True, members=False)]
        await asyncio.gather(*(self.stop(run_id) for run_id in running))
        return running

    async def resume(self) -> None:
        await self._store.set_halted(False)

    async def _stored(self, run_id: str) -> Result:
        result = await self._store.result(run_id)
        if result is None:
            raise Invalid(f"there is no run {run_id}")
        return result

    async def _cause_of_end(self, run_id: str) -> str:
        with temporal_errors(), _unless_gone():
            try:
                await self._client.get_workflow_handle(run_id).result(rpc_timeout=_RPC_TIMEOUT)
            except WorkflowFailureError as failure:
                cause: BaseException = failure
                while cause.__cause__:
                    cause = cause.__cause__
                return str(cause)
        return "Temporal does not say why"

    async def _is_running(self, workflow_id: str) -> bool:
        return await self._status(workflow_id) == WorkflowExecutionStatus.RUNNING

    async def _status(self, workflow_id: str) -> WorkflowExecutionStatus | None:
        with temporal_errors(), _unless_gone():
            return (await self._client.get_workflow_handle(workflow_id).describe(rpc_timeout=_RPC_TIMEOUT)).status
        return None


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
