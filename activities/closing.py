"""The end of a run, however it came: whatever is left is rolled back, and the evidence is judged."""

import asyncio

from drillyard.activities.opening import record_opening
from drillyard.activities.runtime import spans
from drillyard.activities.runtime.run import GaveUp, Run
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import step
from drillyard.activities.watching.faults import Faults
from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records.evidence import Closed
from drillyard.records.requests import Closing, Step
from drillyard.records.result import Result

_IDS_IN_HISTORY = 100


@step
async def close_run(closing: Closing) -> Result:
    services = Services.current()
    store = await services.store()
    result = await store.result(closing.run_id)
    if result is None or result.status == "running":
        await record_opening(services, closing)
        history = await _close_evidence(services, closing)
        judged = await asyncio.to_thread(judge, history)
        await store.finish(judged.model_copy(update={"evidence_head": (await store.control(closing.run_id)).head}))
        await asyncio.to_thread(spans.export, history, judged)
        result = await store.result(closing.run_id)
    else:
        await store.has(closing.request.heading(closing.run_id))
    await services.forget(closing.run_id)
    assert result is not None
    return abridged(result)


async def _close_evidence(services: Services, closing: Closing) -> History:
    store = await services.store()

    async def close(leftovers: list[str]) -> None:
        closed = Closed(at=store.now(), why=closing.why, detail=closing.detail, leftovers=leftovers)
        await store.append(closing.run_id, closed, "closed")

    try:
        run = await services.run(closing.run_id)
    except (Refused, Invalid) as error:
        injected = _may_have_injected(await store.history(closing.run_id))
        await close([f"any fault of this run, since {error}"] if injected else [])
        return await store.history(closing.run_id)
    if not run.history.closed:
        await close(await _release(run, closing))
    return await run.refresh()


async def _release(run: Run, closing: Closing) -> list[str]:
    try:
        if not _may_have_injected(run.history):
            return await run.injector.release(run.id, closing.request.keep_open)
    except (Refused, Unavailable):
        # Only a claim can be left, and that lapses.
        return []
    try:
        for attempt in [each for each in run.history.attempts if not each.rolled_back]:
            at = Step(run_id=run.id, stage=attempt.stage, attempt=attempt.number)
            await Faults(run, at).roll_back("stopped" if closing.why == "stopped" else "interrupted")
        return await run.patiently(lambda: run.injector.release(run.id, closing.request.keep_open))
    except (GaveUp, Refused) as error:
        attempts = (await run.refresh()).attempts
        if closing.why == "completed" and all(each.rolled_back and not each.rolled_back.leftovers for each in attempts):
            return []
        cause = run.registered.scrub(str(error))
        return [f"any fault of this run on target {run.target.name}, since its injector confirmed nothing ({cause})"]


def _may_have_injected(history: History) -> bool:
    return history.baseline is not None and history.baseline.ended is not None


def abridged(result: Result, ids: int = _IDS_IN_HISTORY) -> Result:
    """A result small enough for Temporal's history. The evidence database keeps the whole one."""
    lists = {name: value[:ids] for name, value in result.effects if isinstance(value, list)}
    return result.model_copy(
        update={
            "effects": result.effects.model_copy(update=lists),
            "findings": [each.model_copy(update={"jobs": each.jobs[:ids]}) for each in result.findings],
            "runs": [abridged(each, ids // 10) for each in result.runs],
        }
    )
