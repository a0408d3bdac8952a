"""The last look at the system's records, once it has come to rest."""

import asyncio

from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import step
from drillyard.activities.watching import readings
from drillyard.activities.watching.final_reading import _STILL_FOR, _await_condition, _differ, _drain
from drillyard.records.evidence import Settled
from drillyard.records.requests import Step


@step
async def settle(at: Step) -> None:
    run = await Services.current().run(at.run_id)
    load_ended, rule = run.now(), run.target.settle
    sources = [*readings.job_sources(run.target), *(("invariants", name) for name in run.target.invariants)]
    if not sources and not rule.until:
        await run.record(Settled(at=load_ended, horizon=0.0), "settled")
        return
    limit = load_ended + max(rule.within, rule.at_least)
    problems = await _drain(run, limit)
    await asyncio.sleep(max(0.0, rule.at_least - _STILL_FOR))
    problems += await _await_condition(run, limit)

    async def read_all() -> list[readings.Reading]:
        return await asyncio.gather(*(readings.read(run, section, name, tries=5) for section, name in sources))

    await run.refresh()
    final = await read_all()
    while True:
        await asyncio.sleep(_STILL_FOR)
        earlier, final = final, await read_all()
        changing = [now.name for before, now in zip(earlier, final, strict=True) if _differ(before, now)]
        # A plain duration fixes the horizon. With `until`, there is time up to `within`.
        if not changing or not rule.until or run.now() > limit:
            break
    problems += [f"the records of {name} were still changing at the horizon" for name in changing]
    now = run.now()
    for reading in final:
        await readings.record(run, reading, "final", now)
    await run.record(Settled(at=now, horizon=now - load_ended, problems=problems), "settled")
