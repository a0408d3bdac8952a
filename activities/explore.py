"""The steps of an exploration. Its state is the stored results of its drills, and nothing else."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace

from drillyard.activities.groups import close_once, ended_members
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.errors import DrillyardError, Invalid, Refused
from drillyard.evidence.store import Store
from drillyard.explore.explorers import Explorer, explorer_for
from drillyard.explore.members import Conclusion, Member
from drillyard.explore.policy import refuse_production
from drillyard.explore.result import exploration_result
from drillyard.records.requests import Choice, Closing, Opening, Turn
from drillyard.records.result import Result
from drillyard.report.content.findings import with_cure


async def _explorer(store: Store, opening: Opening, members: list[Result]) -> Explorer:
    """It is kept between steps, so that each drill's evidence is read once. Another worker builds it anew."""
    services = Services.current()
    if kept := services.explorers.pop(opening.run_id, None):
        explorer, taken = kept
    else:
        registry, taken = services.registry, 0
        explorer = explorer_for(opening.request, lambda reference: registry.get(reference, opening.run_id).declared)
    for member in map(Member, members[taken:]):
        history = await store.history(member.result.run_id) if explorer.needs_history(member) else None
        await asyncio.to_thread(explorer.take, member, history)
    services.explorers[opening.run_id] = explorer, len(members)
    return explorer


@named_step("drillyard.choose_drill")
async def choose_drill(turn: Turn) -> Choice:
    services = Services.current()
    store = await services.store()
    refuse_production(services.registry.get(turn.request.drills[0].target_reference, turn.run_id).declared)
    explorer = await _explorer(store, turn, await ended_members(store, turn.run_id))
    return Choice(drill=await asyncio.to_thread(explorer.next, turn.left))


@named_step("drillyard.close_exploration")
async def close_exploration(closing: Closing) -> Result:
    async def conclude(store: Store, members: list[Result]) -> Result:
        try:
            conclusion = (await _explorer(store, closing, members)).conclude()
        except (Invalid, Refused) as error:
            conclusion = Conclusion("", doubts=[str(error)])
        if members:
            await _close_target(closing, members[-1].run_id)
        findings = [with_cure(finding) for finding in conclusion.findings]
        return exploration_result(closing, members, replace(conclusion, findings=findings))

    result = await close_once(closing, conclude)
    await Services.current().forget(closing.run_id)
    return result.model_copy(update={"runs": []})


async def _close_target(closing: Closing, last_drill: str) -> None:
    """Its drills left it open for one another. If this fails, the injector closes it a few seconds later."""
    services = Services.current()
    with suppress(DrillyardError):
        target = services.registry.get(closing.request.drills[0].target_reference, closing.run_id)
        async with aclosing(services.injector(target)) as injector:
            await injector.release(last_drill, False)
