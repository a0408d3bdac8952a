"""Rolls back whatever a run left in place, and writes its last record."""

from drillyard.activities.runtime.run import Run, UnrecoverableError
from drillyard.activities.runtime.services import Services
from drillyard.activities.watching.faults import Faults
from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.judge.history.run import History
from drillyard.records.evidence import Closed
from drillyard.records.requests import Closing, Step


async def close_evidence(services: Services, closing: Closing) -> History:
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
        # Only a claim can be left, and that expires by itself.
        return []
    try:
        for attempt in [each for each in run.history.attempts if not each.rolled_back]:
            at = Step(run_id=run.id, stage=attempt.stage, attempt=attempt.number)
            await Faults(run, at).roll_back("stopped" if closing.why == "stopped" else "interrupted")
        return await run.retry_injector(lambda: run.injector.release(run.id, closing.request.keep_open))
    except (UnrecoverableError, Refused) as error:
        attempts = (await run.refresh()).attempts
        if closing.why == "completed" and all(each.rolled_back and not each.rolled_back.leftovers for each in attempts):
            return []
        cause = run.registered.scrub(str(error))
        return [f"any fault of this run on target {run.target.name}, since its injector confirmed nothing ({cause})"]


def _may_have_injected(history: History) -> bool:
    return history.baseline is not None and history.baseline.ended is not None
