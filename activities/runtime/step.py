"""What every activity has: a name, a heartbeat, and errors that are fit for Temporal's history."""

import asyncio
import functools
import logging
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from drillyard.activities.runtime.services import Services
from drillyard.errors import DrillyardError, Unavailable

_Argument = TypeVar("_Argument")
_Answer = TypeVar("_Answer")
_log = logging.getLogger(__name__)


def step(body: Callable[[_Argument], Awaitable[_Answer]]) -> Callable[[_Argument], Awaitable[_Answer]]:
    """Makes `body` the activity `drillyard.NAME`. It must be idempotent: an outage or a crash runs it again."""

    @activity.defn(name=f"drillyard.{body.__name__}")
    @functools.wraps(body)
    async def guarded(argument: _Argument) -> _Answer:
        pulse = asyncio.create_task(_beat())
        try:
            return await body(argument)
        except asyncio.CancelledError:
            if (details := activity.cancellation_details()) and details.cancel_requested:
                raise
            # Its run has ended or its worker is stopping. As a plain cancellation it would be logged as a fault.
            failure = ApplicationError("the step was cut off", category=ApplicationErrorCategory.BENIGN)
        except Exception as error:
            failure = _for_history(error)
        finally:
            pulse.cancel()
        # Raised out here so that the original, which may quote a secret, is not its context.
        raise failure

    return guarded


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Runs all to their end. The first error cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _beat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(0.5)


def _for_history(error: Exception) -> ApplicationError:
    scrub = Services.current().scrub
    expected = isinstance(error, DrillyardError)
    if not expected:
        _log.error("a step failed unexpectedly\n%s", scrub("".join(traceback.format_exception(error))))
    return ApplicationError(
        scrub(str(error) if expected else f"{type(error).__name__}: {error}"),
        type=type(error).__name__,
        non_retryable=not isinstance(error, Unavailable),
    )
