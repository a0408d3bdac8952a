"""How a run ends in a stored result with nothing left behind, whatever cuts its story short."""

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
    from drillyard.workflows.options import TASK_TIMEOUT, start_step, to_the_end, undertaker_id

_Why = Literal["completed", "stopped", "refused", "broken"]
_CLOSING_STEPS: dict[RunKind, Callable[[Closing], Awaitable[Result]]] = {
    "drill": closing.close_run,
    "suite": groups.close_group,
    "repeat": groups.close_group,
    "exploration": explore.close_exploration,
}


class Halted(Exception):
    """Ends a story that a person stopped."""


class Lifecycle:
    def __init__(self, request: RunRequest, kinds: tuple[RunKind, ...]) -> None:
        if request.kind not in kinds:
            raise ApplicationError(f"a {request.kind} is run by the workflow {request.workflow}", non_retryable=True)
        self._request = request
        self._stopped = False
        self._searchable = False

    async def live(self, story: Callable[[], Coroutine[Any, Any, None]]) -> Result:
        # The story is a task of its own, so that a cancellation lands here, where no activity can swallow it.
        telling = asyncio.create_task(self._tell(story))
        try:
            await asyncio.shield(telling)
        except asyncio.CancelledError:
            self._stopped = True
            telling.cancel()
        why, detail = await to_the_end(telling)
        result = await close(self._closing("stopped" if self._stopped else why, detail))
        if self._searchable:
            workflow.upsert_search_attributes([_keyword("Verdict").value_set(result.verdict or "")])
        return result

    def check_not_stopped(self) -> None:
        if self._stopped:
            raise Halted

    def make_searchable(self, server_has_the_attributes: bool) -> None:
        self._searchable = server_has_the_attributes
        if self._searchable:
            heading = self._request.heading("")
            workflow.upsert_search_attributes(
                [_keyword("Drill").value_set(heading.drill), _keyword("Target").value_set(heading.target[:200])]
            )

    async def _tell(self, story: Callable[[], Coroutine[Any, Any, None]]) -> tuple[_Why, str]:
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
            await story()
        except (asyncio.CancelledError, Halted):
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
    return await to_the_end(start_step(_CLOSING_STEPS[how.request.kind], how, "clean up and judge"))


@workflow.defn(name="drillyard.Undertaker")
class UndertakerWorkflow:
    """A terminated workflow runs no more code, but its end cancels this child, which then closes the run.

    Closing is idempotent, so after any other end this changes nothing.
    """

    @workflow.run
    async def run(self, how: Closing) -> None:
        try:
            await workflow.wait_condition(lambda: False)
        except asyncio.CancelledError:
            await close(how)
