"""`drillyard.run`: a drill from any program or test."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from drillyard.client import starting
from drillyard.client.session import Session, open_session
from drillyard.client.stop_requests import StopRequests
from drillyard.client.submissions import Submission, read_authorizations
from drillyard.errors import Invalid
from drillyard.records.result import Result
from drillyard.report import text
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill, Suite
from drillyard.system.terminal import print_err


async def run(
    drill: Drill | Suite,
    *,
    seed: int | None = None,
    labels: Mapping[str, str] | None = None,
    run_id: str | None = None,
    repeat: int = 1,
    authorization: Authorization | Sequence[Authorization] | str | Path = (),
) -> Result:
    """Runs a drill or a suite as `drillyard run` does, with its progress and summary on stderr.

    A failed drill is a result, not an exception. Cancelling the call stops the drill and waits for its rollback.
    """
    if not isinstance(drill, Drill | Suite):
        raise Invalid(
            f"drillyard.run needs a Drill or a Suite, but got a {type(drill).__name__}. "
            "Read the file with drillyard.load first."
        )
    if isinstance(authorization, str | Path):
        authorization = read_authorizations([Path(authorization)])
    elif isinstance(authorization, Authorization):
        authorization = [authorization]
    submission = Submission(drill, seed, repeat, labels or {}, authorization)
    starting.check(submission, run_id)
    async with open_session(notify=print_err) as session:
        stop = StopRequests()
        work = asyncio.create_task(_run(session, submission, run_id, stop))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            stop.requested.set()
            await work
            raise


async def _run(session: Session, submission: Submission, run_id: str | None, stop: StopRequests) -> Result:
    started = await starting.start(session, submission, run_id, stop)
    from drillyard.report.live.views import view  # Slow to load, so the run is started first.

    result = await starting.final_result(session, started, stop, view)
    print_err("\n".join(text.lines(result)))
    return result
