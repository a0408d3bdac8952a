"""The timeouts, retries and names that Drillyard's workflows share."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

with workflow.unsafe.imports_passed_through():
    from drillyard.errors import Invalid

_Argument = TypeVar("_Argument")
_Answer = TypeVar("_Answer")

# These two bound how long a run waits for a worker that has died.
TASK_TIMEOUT = timedelta(seconds=4)
HEARTBEAT_TIMEOUT = timedelta(seconds=3)

# A step ends by its own limits, and its heartbeat shows that it is alive, so this is only a backstop.
_LONGEST_STEP = timedelta(days=30)
# Only crashes and outages are retried. These retries last about half an hour.
_RETRIES = RetryPolicy(
    initial_interval=timedelta(milliseconds=200),
    backoff_coefficient=1.3,
    maximum_interval=timedelta(seconds=2),
    maximum_attempts=1000,
)


def start_step(
    activity: Callable[[_Argument], Awaitable[_Answer]], argument: _Argument, summary: str
) -> workflow.ActivityHandle[_Answer]:
    return workflow.start_activity(
        activity,
        argument,
        start_to_close_timeout=_LONGEST_STEP,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_RETRIES,
        summary=summary[:150],
    )


async def await_uncancellable(task: "asyncio.Future[_Answer]") -> _Answer:
    """Awaits cleanup, which a cancellation of the workflow must not cut short."""
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            continue
    return task.result()


def undertaker_id(run_id: str) -> str:
    return f"{run_id}/undertaker"


def check_run_id(run_id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:+/-]{0,199}", run_id):
        raise Invalid(
            f"{run_id!r} cannot be a run's id: use up to 200 letters, digits and . _ : + / -, "
            "starting with a letter or a digit"
        )
    return run_id
