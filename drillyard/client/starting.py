"""Starts a run, and waits for its result."""

from drillyard.client import regressions
from drillyard.client.runs import new_run_id
from drillyard.client.session import Session
from drillyard.client.stop_requests import StopRequests
from drillyard.client.submissions import Order
from drillyard.records.result import Result
from drillyard.stack.connections import patiently
from drillyard.workflows.options import check_run_id

OUTAGE_PATIENCE = 60.0


def check(order: Order, run_id: str | None) -> None:
    """All that can be refused with no server."""
    if run_id is not None:
        check_run_id(run_id)
    order.request()
    order.admit()


async def start(place: Session, order: Order, run_id: str | None, asked: StopRequests) -> str:
    await place.register(order.subject)
    asked.hold()
    # The id is fixed first, so that a start whose answer was lost is not made twice.
    chosen, request = run_id or new_run_id(), order.request()
    return await patiently(lambda: place.runs.start(request, chosen), OUTAGE_PATIENCE)


async def conclude(place: Session, run_id: str, asked: StopRequests) -> Result:
    from drillyard.client.following import follow  # Slow to load, so the run is started first.

    result = await follow(place, run_id, asked)
    return await patiently(lambda: regressions.gate(place.store, result), OUTAGE_PATIENCE)
