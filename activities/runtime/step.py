"""What every activity has: a name, a heartbeat, and errors whose secrets are masked before Temporal stores them."""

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
_Step = Callable[[_Argument], Awaitable[_Answer]]
_log = logging.getLogger(__name__)


def named_step(name: str) -> Callable[[_Step[_Argument, _Answer]], _Step[_Argument, _Answer]]:
    """Makes a function an activity. The function must be idempotent, because an outage or a crash runs it again.

    Never change `name` once it is released: the histories of drills in flight refer to it.
    """
    return lambda body: activity.defn(name=name)(_guarded(body))


def _guarded(body: _Step[_Argument, _Answer]) -> _Step[_Argument, _Answer]:
    @functools.wraps(body)
    async def guarded(argument: _Argument) -> _Answer:
        heartbeat = asyncio.create_task(_send_heartbeats())
        try:
            return await body(argument)
        except asyncio.CancelledError:
            if (details := activity.cancellation_details()) and details.cancel_requested:
                raise
            # Its run has ended or its worker is stopping. As a plain cancellation it would be logged as an error.
            failure = ApplicationError(
                "the step was cancelled because its run ended or its worker is stopping",
                category=ApplicationErrorCategory.BENIGN,
            )
        except Exception as error:
            failure = _for_history(error)
        finally:
            heartbeat.cancel()
        # Raised out here so that the original, which may quote a secret, is not its context.
        raise failure

    return guarded


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Runs all until they finish. The first error cancels the rest, and is raised without an ExceptionGroup."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _send_heartbeats() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(0.5)


def _for_history(error: Exception) -> ApplicationError:
    scrub = Services.current().scrub
    expected = isinstance(error, DrillyardError)
    if not expected:
        _log.error(
            "a step of a drill failed with an unexpected error\n%s", scrub("".join(traceback.format_exception(error)))
        )
    return ApplicationError(
        scrub(str(error) if expected else f"{type(error).__name__}: {error}"),
        type=type(error).__name__,
        non_retryable=not isinstance(error, Unavailable),
    )
