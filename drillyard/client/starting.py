"""Starts a run, and waits for its result."""

from typing import TYPE_CHECKING

from drillyard.client.runs import new_run_id
from drillyard.client.session import RETRY_OUTAGE_FOR, Session
from drillyard.client.stop_requests import StopRequests
from drillyard.client.submissions import Submission
from drillyard.evidence import regressions
from drillyard.records.result import Result
from drillyard.stack.connections import retry_unavailable
from drillyard.workflows.options import check_run_id

if TYPE_CHECKING:
    from drillyard.client.following import OpenView


def check(submission: Submission, run_id: str | None) -> None:
    """Raises for everything that can be refused without a server."""
    if run_id is not None:
        check_run_id(run_id)
    submission.request()
    submission.admit()


async def start(session: Session, submission: Submission, run_id: str | None, stop: StopRequests) -> str:
    # The id is fixed first, so that a start whose answer was lost is not made twice.
    chosen, request = run_id or new_run_id(), submission.request()
    begun = await retry_unavailable(lambda: session.store.result(chosen), RETRY_OUTAGE_FOR) if run_id else None
    await session.register(submission.subject, None if begun else chosen)
    stop.defer_cancellation()
    return await retry_unavailable(lambda: session.runs.start(request, chosen), RETRY_OUTAGE_FOR)


async def result_so_far(session: Session, run_id: str) -> Result:
    return await retry_unavailable(lambda: session.runs.result(run_id), RETRY_OUTAGE_FOR)


async def final_result(session: Session, run_id: str, stop: StopRequests, open_view: "OpenView") -> Result:
    """Follows the run to its end, and applies `--no-regression` if the run asked for it."""
    from drillyard.client.following import follow  # Slow to load, so the run is started first.

    result = await follow(session, run_id, stop, open_view)
    return await retry_unavailable(lambda: regressions.gate(session.store, result), RETRY_OUTAGE_FOR)
