"""The start and the end of a suite or a repeat, whose members are runs of their own."""

import asyncio
from collections.abc import Awaitable, Callable

from drillyard.activities.runtime.results import abridged
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.errors import Refused
from drillyard.evidence.store import Store
from drillyard.judge import groups
from drillyard.records.requests import HALTED, Closing, Opening
from drillyard.records.result import Result, abandoned

_MEMBERS_END_WITHIN = 300.0


@named_step("drillyard.open_group")
async def open_group(opening: Opening) -> bool:
    """True if Temporal has the search attributes."""
    services = Services.current()
    store = await services.store()
    await store.begin(opening.request.heading(opening.run_id))
    if await store.halted():
        raise Refused(HALTED)
    for drill in opening.request.drills:
        services.registry.get(drill.target_reference, opening.run_id)
    return await services.searchable()


@named_step("drillyard.close_group")
async def close_group(closing: Closing) -> Result:
    request = closing.request

    async def conclude(_: Store, members: list[Result]) -> Result:
        if request.suite:
            result = groups.suite(closing.run_id, request.name, members)
        else:
            result = groups.repeats(closing.run_id, request.drills[0], members)
        missing = len(request.members(closing.run_id)) - len(members)
        return _with_missing_runs(result, closing, missing) if missing > 0 else result

    return await close_once(closing, conclude)


async def close_once(closing: Closing, conclude: Callable[[Store, list[Result]], Awaitable[Result]]) -> Result:
    """Stores the members' combined result, unless an earlier try of the step has done so."""
    store, request = await Services.current().store(), closing.request
    await store.begin(request.heading(closing.run_id))
    listed = await store.result(closing.run_id)
    assert listed is not None
    if listed.status == "running":
        result = await conclude(store, await ended_members(store, closing.run_id))
        facts = {"target": listed.target, "labels": listed.labels, "started": listed.started, "seed": request.seed}
        await store.finish(result.model_copy(update=facts))
    Services.current().registry.forget(closing.run_id)
    return abridged(await store.result(closing.run_id) or listed)


async def ended_members(store: Store, run_id: str) -> list[Result]:
    """Oldest first. After a terminate they are still rolling back, and are waited for."""
    limit = store.now() + _MEMBERS_END_WITHIN
    while await store.results(parent=run_id, running=True) and store.now() < limit:
        await asyncio.sleep(0.1)
    members = (await store.results(parent=run_id))[::-1]
    late = f"it was still running {_MEMBERS_END_WITHIN:g} s after the workflow that started it had ended"
    return [abandoned(each, late) if each.status == "running" else each for each in members]


def _with_missing_runs(result: Result, closing: Closing, missing: int) -> Result:
    """A failure stays a failure, but a group cannot pass unless all its runs started."""
    planned = len(closing.request.members(closing.run_id))
    doubt = f"{missing} of the {planned} planned runs never started" + (f": {closing.detail}" if closing.detail else "")
    changes: dict[str, object] = {"doubts": [*result.doubts, doubt]}
    if closing.why == "stopped":
        changes["status"] = "stopped"
    if closing.why == "refused" and not result.runs:
        changes |= {"verdict": "refused", "reason": closing.detail}
    elif result.verdict != "fail":
        changes |= {"verdict": "inconclusive", "reason": doubt}
    return result.model_copy(update=changes)
