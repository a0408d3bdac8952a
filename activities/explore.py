"""The steps of an exploration. Its state is the stored results of its drills, and nothing else."""

import asyncio

from drillyard.activities.groups import close_once, ended_members
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.errors import Invalid, Refused
from drillyard.evidence.store import Store
from drillyard.explore.explorers import Explorer, explorer_for
from drillyard.explore.members import Conclusion, Member
from drillyard.explore.policy import refuse_production
from drillyard.explore.result import exploration_result
from drillyard.records.requests import Choice, Closing, Opening, Turn
from drillyard.records.result import Result


async def _explorer(store: Store, opening: Opening, members: list[Result]) -> Explorer:
    explorer = explorer_for(
        opening.request, lambda reference: Services.current().registry.get(reference, opening.run_id).declared
    )
    for member in map(Member, members):
        history = await store.history(member.result.run_id) if explorer.needs_history(member) else None
        await asyncio.to_thread(explorer.take, member, history)
    return explorer


@named_step("drillyard.choose_drill")
async def choose_drill(turn: Turn) -> Choice:
    services = Services.current()
    store = await services.store()
    refuse_production(services.registry.get(turn.request.drills[0].target_reference, turn.run_id).declared)
    explorer = await _explorer(store, turn, await ended_members(store, turn.run_id))
    return Choice(drill=explorer.next(turn.left))


@named_step("drillyard.close_exploration")
async def close_exploration(closing: Closing) -> Result:
    async def conclude(store: Store, members: list[Result]) -> Result:
        try:
            conclusion = (await _explorer(store, closing, members)).conclude()
        except (Invalid, Refused) as error:
            conclusion = Conclusion("", doubts=[str(error)])
        return exploration_result(closing, members, conclusion)

    return (await close_once(closing, conclude)).model_copy(update={"runs": []})
