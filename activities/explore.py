"""The steps of an exploration. Its state is the stored results of its drills, and nothing else."""

import asyncio

from drillyard.activities.groups import close_once, ended_members
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import step
from drillyard.errors import Invalid, Refused
from drillyard.evidence.store import Store
from drillyard.explore.levels import Levels
from drillyard.explore.matrix import Matrix
from drillyard.explore.members import Conclusion, Member
from drillyard.explore.policy import refuse_production
from drillyard.judge import groups
from drillyard.records.requests import Choice, Closing, Opening, Turn
from drillyard.records.result import Result, by_harm


async def _explorer(store: Store, opening: Opening, members: list[Result]) -> Matrix | Levels:
    request = opening.request
    if not request.exploration or not request.drill:
        raise Invalid("an exploration needs a drill as its pattern")
    explorer: Matrix | Levels
    if request.exploration.search:
        explorer = Levels(request.drill, request.exploration.search)
    else:
        explorer = Matrix(request.drill, Services.current().registry.get(request.drill.target_reference).declared)
    for member in map(Member, members):
        history = await store.history(member.result.run_id) if explorer.needs_history(member) else None
        await asyncio.to_thread(explorer.take, member, history)
    return explorer


@step
async def choose_drill(turn: Turn) -> Choice:
    services = Services.current()
    store = await services.store()
    refuse_production(services.registry.get(turn.request.drills[0].target_reference).declared)
    explorer = await _explorer(store, turn, await ended_members(store, turn.run_id))
    return Choice(drill=explorer.next(turn.left))


@step
async def close_exploration(closing: Closing) -> Result:
    async def conclude(store: Store, members: list[Result]) -> Result:
        try:
            conclusion = (await _explorer(store, closing, members)).conclude()
        except (Invalid, Refused) as error:
            conclusion = Conclusion("", doubts=[str(error)])
        return _result(closing, members, conclusion)

    return (await close_once(closing, conclude)).model_copy(update={"runs": []})


def _result(closing: Closing, members: list[Result], conclusion: Conclusion) -> Result:
    titles = [f"run {member.run_id}" for member in members]
    whole = groups.gather(closing.run_id, closing.request.name, "exploration", members, titles, doubts=[], noun="drill")
    findings, doubts = by_harm(conclusion.findings), list(conclusion.doubts)
    if closing.why != "completed":
        doubts.insert(0, closing.detail or "the exploration was stopped before its end")
    if whole.cleanup == "unconfirmed":
        doubts.insert(0, f"cleanup is unconfirmed: {'; '.join(whole.leftovers)}")
    if whole.verdict == "refused" or (closing.why == "refused" and not members):
        verdict, reason = "refused", whole.reason if members else closing.detail
    elif findings:
        verdict, reason = "fail", f"{conclusion.summary}; {findings[0].text}"
    else:
        verdict, reason = ("inconclusive", doubts[0]) if doubts else ("pass", conclusion.summary)
    confirming = [member for member in members if member.run_id in {finding.run_id for finding in findings}]
    return whole.model_copy(
        update={
            "status": "stopped" if closing.why in ("stopped", "broken") else "finished",
            "verdict": verdict,
            "reason": reason,
            "findings": findings,
            "effects": groups.effects_of(confirming),
            "doubts": doubts,
            "coverage": conclusion.coverage,
            "not_checked": [*conclusion.not_checked, *(it for it in whole.not_checked if "target declares" in it)],
            # The first drill's fault is meant to be too small to tell, and warnings of the rest would repeat.
            "warnings": [text for member in confirming for text in member.warnings],
        }
    )
