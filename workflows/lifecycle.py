"""Makes sure that a run is rolled back and its result stored, however it ends."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import SearchAttributeKey
from temporalio.exceptions import ActivityError, ApplicationError, ChildWorkflowError

with workflow.unsafe.imports_passed_through():
    from drillyard.activities import closing, explore, groups
    from drillyard.records.requests import Closing, RunKind, RunRequest
    from drillyard.records.result import Result
    from drillyard.workflows.options import TASK_TIMEOUT, await_uncancellable, start_step, undertaker_id

_Why = Literal["completed", "stopped", "refused", "broken"]
_CLOSING_STEPS: dict[RunKind, Callable[[Closing], Awaitable[Result]]] = {
    "drill": closing.close_run,
    "suite": groups.close_group,
    "repeat": groups.close_group,
    "exploration": explore.close_exploration,
}


class StoppedByUser(Exception):
    """Ends a run's steps because a person stopped the run."""


class Lifecycle:
    def __init__(self, request: RunRequest, kinds: tuple[RunKind, ...]) -> None:
        if request.kind not in kinds:
            problem = f"wrong workflow type for this {request.kind}: start {request.workflow} instead"
            raise ApplicationError(problem, non_retryable=True)
        self._request = request
        self._stopped = False
        self._searchable = False

    async def run(self, steps: Callable[[], Coroutine[Any, Any, None]]) -> Result:
        # The steps run in their own task, so that a cancellation is raised here, where no activity can swallow it.
        steps_task = asyncio.create_task(self._run_steps(steps))
        try:
            await asyncio.shield(steps_task)
        except asyncio.CancelledError:
            self._stopped = True
            steps_task.cancel()
        why, detail = await await_uncancellable(steps_task)
        result = await close(self._closing("stopped" if self._stopped else why, detail))
        if self._searchable:
            workflow.upsert_search_attributes([_keyword("Verdict").value_set(result.verdict or "")])
        return result

    def check_not_stopped(self) -> None:
        if self._stopped:
            raise StoppedByUser

    def make_searchable(self, server_has_the_attributes: bool) -> None:
        self._searchable = server_has_the_attributes
        if self._searchable:
            heading = self._request.heading("")
            workflow.upsert_search_attributes(
                [_keyword("Drill").value_set(heading.drill), _keyword("Target").value_set(heading.target[:200])]
            )

    async def _run_steps(self, steps: Callable[[], Coroutine[Any, Any, None]]) -> tuple[_Why, str]:
        try:
            await workflow.start_child_workflow(
                UndertakerWorkflow.run,
                self._closing("stopped", "its workflow was terminated"),
                id=undertaker_id(workflow.info().workflow_id),
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                task_timeout=TASK_TIMEOUT,
                static_summary="Closes the run if its workflow is terminated",
            )
            self.check_not_stopped()
            await steps()
        except (asyncio.CancelledError, StoppedByUser):
            return "stopped", ""
        except (ActivityError, ChildWorkflowError) as error:
            if self._stopped:
                return "stopped", ""
            cause = error.cause or error
            refused = isinstance(cause, ApplicationError) and cause.type in ("Refused", "Invalid")
            return "refused" if refused else "broken", getattr(cause, "message", str(cause))
        return "completed", ""

    def _closing(self, why: _Why, detail: str) -> Closing:
        return Closing(run_id=workflow.info().workflow_id, request=self._request, why=why, detail=detail)


def _keyword(name: str) -> SearchAttributeKey[str]:
    return SearchAttributeKey.for_keyword(f"Drillyard{name}")


async def close(how: Closing) -> Result:
    return await await_uncancellable(start_step(_CLOSING_STEPS[how.request.kind], how, "clean up and judge"))


@workflow.defn(name="drillyard.Undertaker")
class UndertakerWorkflow:
    """Closes a run whose workflow was terminated.

    A terminated workflow runs no more code, but its end cancels this child, which then closes the run. Closing is
    idempotent, so after any other end this changes nothing. Its Temporal name and id are released and must stay.
    """

    @workflow.run
    async def run(self, how: Closing) -> None:
        try:
            await workflow.wait_condition(lambda: False)
        except asyncio.CancelledError:
            await close(how)
