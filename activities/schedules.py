"""What a scheduled run asks of Temporal and of the evidence."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from drillyard.activities.runtime.results import abridged
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.errors import Unavailable
from drillyard.evidence import regressions
from drillyard.records.result import Result
from drillyard.records.schedules import PREFIX, Pause

_RPC_TIMEOUT = timedelta(seconds=15)


@contextmanager
def _unless_removed() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise Unavailable(f"a request to Temporal about the schedule failed: {error.message}") from None


@named_step("drillyard.count_skipped")
async def count_skipped(schedule: str) -> int:
    """How many runs Temporal has skipped so far, because of an overlap or an outage."""
    with _unless_removed():
        info = (await activity.client().get_schedule_handle(PREFIX + schedule).describe(rpc_timeout=_RPC_TIMEOUT)).info
        return info.num_actions_skipped_overlap + info.num_actions_missed_catchup_window
    return 0


@named_step("drillyard.pause_schedule")
async def pause_schedule(pause: Pause) -> None:
    with _unless_removed():
        handle = activity.client().get_schedule_handle(PREFIX + pause.schedule)
        await handle.pause(note=pause.note, rpc_timeout=_RPC_TIMEOUT)


@named_step("drillyard.stored_result")
async def stored_result(run_id: str) -> Result | None:
    """Waits up to ten minutes for a run's result, and applies `--no-regression` to it."""
    store = await Services.current().store()
    for _ in range(1200):
        if (result := await store.result(run_id)) and result.status != "running":
            return abridged(await regressions.gate(store, result))
        await asyncio.sleep(0.5)
    return None
