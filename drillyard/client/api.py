"""`drillyard.run`: a drill from any program or test."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from drillyard.client import starting
from drillyard.client.session import Session, session
from drillyard.client.stop_requests import StopRequests
from drillyard.client.submissions import Order, read_authorizations
from drillyard.errors import Invalid
from drillyard.records.result import Result
from drillyard.report import text
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill, Suite
from drillyard.system.terminal import say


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
        raise Invalid(f"run takes what drillyard.load returns, not a {type(drill).__name__}")
    if isinstance(authorization, str | Path):
        authorization = read_authorizations([Path(authorization)])
    elif isinstance(authorization, Authorization):
        authorization = [authorization]
    order = Order(drill, seed, repeat, labels or {}, authorization)
    starting.check(order, run_id)
    async with session(say=say) as place:
        asked = StopRequests()
        work = asyncio.create_task(_run(place, order, run_id, asked))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            asked.stop.set()
            await work
            raise


async def _run(place: Session, order: Order, run_id: str | None, asked: StopRequests) -> Result:
    result = await starting.conclude(place, await starting.start(place, order, run_id, asked), asked)
    say("\n".join(text.lines(result)))
    return result
