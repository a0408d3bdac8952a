"""The last step of a run, however it ended: remaining faults are rolled back, and the evidence is judged."""

import asyncio

from drillyard.activities.runtime import spans
from drillyard.activities.runtime.records import record_opening
from drillyard.activities.runtime.results import abridged
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.watching.cleanup import close_evidence
from drillyard.judge.verdict import judge
from drillyard.records.requests import Closing
from drillyard.records.result import Result


@named_step("drillyard.close_run")
async def close_run(closing: Closing) -> Result:
    services = Services.current()
    store = await services.store()
    result = await store.result(closing.run_id)
    if result is None or result.status == "running":
        await record_opening(services, closing)
        history = await close_evidence(services, closing)
        judged = await asyncio.to_thread(judge, history)
        await store.finish(judged.model_copy(update={"evidence_head": (await store.control(closing.run_id)).head}))
        await asyncio.to_thread(spans.export, history, judged)
        result = await store.result(closing.run_id)
    else:
        await store.has(closing.request.heading(closing.run_id))
    await services.forget(closing.run_id)
    services.registry.forget(closing.run_id)
    assert result is not None
    # An exploration reads its drills from the database, and its history holds up to 200 of them.
    return abridged(result, 20_000) if closing.request.drills[0].exploring else abridged(result)
