"""The start of a run: recording what was asked, and waiting for the target."""

import asyncio

from drillyard.activities.runtime.records import record_opening
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.sources import traces
from drillyard.activities.watching import census
from drillyard.errors import Refused
from drillyard.records.evidence import Note
from drillyard.records.requests import HALTED, Opening, Step
from drillyard.spec import validation


@named_step("drillyard.open_run")
async def open_run(opening: Opening) -> bool:
    """True if Temporal has the search attributes."""
    services = Services.current()
    if refusal := await record_opening(services, opening):
        raise refusal
    run = await services.run(opening.run_id)
    if run.opened.target is None:
        raise Refused(f"target {run.target.name} could not be read when this run began")
    if await run.store.halted():
        raise Refused(HALTED)
    # A workflow can be started with any JSON, so what the loader checked is checked again.
    validation.check(run.drill, run.target)
    await asyncio.to_thread(traces.check, run.registered, run.drill)
    return await services.searchable()


@named_step("drillyard.claim_target")
async def claim_target(at: Step) -> None:
    run = await Services.current().run(at.run_id)
    recorded = None
    while (claim := await run.retry_injector(lambda: run.injector.claim(run.ticket(at.learn_writes)))).state != "held":
        if claim.state == "queued" and recorded != (claim.holder, claim.position):
            recorded = claim.holder, claim.position
            text = (
                f"waiting for target {run.target.name}, which run {claim.holder} is using. "
                f"This run is number {claim.position} in the queue"
            )
            await run.record(Note(at=run.now(), about="queued", text=text))
        await asyncio.sleep(0.2 if claim.state == "queued" else 0)
        await run.tick()
    await census.take_at_start(run)
