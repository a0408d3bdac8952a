"""Waits for late effects after the load has ended, and then reads every source for the last time."""

import asyncio
from collections import Counter

from drillyard.activities.runtime.run import Run
from drillyard.activities.watching import readings
from drillyard.activities.watching.follow_up import follow_up
from drillyard.activities.watching.sampler import record_traffic
from drillyard.records.evidence import Settled

_UNCHANGED_FOR = 0.5
"""Records that do not change in this time count as final."""


async def take_final_reading(run: Run) -> None:
    load_ended, rule = run.now(), run.target.settle
    sources = [*readings.job_sources(run.target), *(("invariants", name) for name in run.target.invariants)]
    limit = load_ended + max(rule.within, rule.at_least)
    # A command job's calls end with it. A server's may come later.
    late_calls = run.drill.is_judged_by_calls(run.target) and not (run.target.job and run.target.job.command)
    if not (sources or rule.until or late_calls):
        await follow_up(run, limit)
        await _drain(run, limit if run.drill.counted else 0)
        await run.record(Settled(at=run.now(), horizon=0.0), "settled")
        return
    problems = await _drain(run, limit)
    await follow_up(run, limit)
    await asyncio.sleep(max(0.0, rule.at_least - _UNCHANGED_FOR))
    problems += await _await_condition(run, max(limit, run.now() + rule.at_least))

    async def read_all() -> list[readings.Reading]:
        return await asyncio.gather(*(readings.read(run, section, name, tries=5) for section, name in sources))

    await run.refresh()
    final = await read_all()
    while True:
        await asyncio.sleep(_UNCHANGED_FOR if sources else min(_UNCHANGED_FOR, rule.at_least))
        earlier, final = final, await read_all()
        changing = [now.name for before, now in zip(earlier, final, strict=True) if _differ(before, now)]
        # With a plain duration the wait is fixed. With `until`, it may go on up to `within`.
        if not changing or not rule.until or run.now() > limit:
            break
    problems += [
        f"the rows of {name} were still changing at the end of the target's `settle` time" for name in changing
    ]
    await record_traffic(run)
    now = run.now()
    for reading in final:
        await readings.record(run, reading, "final", now)
    await run.record(Settled(at=now, horizon=now - load_ended, problems=problems), "settled")


async def _drain(run: Run, limit: float) -> list[str]:
    while not (answer := await record_traffic(run)) or answer[1]:
        if run.now() > limit:
            if answer:
                return ["the links were still holding delayed traffic at the end of the target's `settle` time"]
            return ["the injector did not answer, so its links may still have been holding delayed traffic"]
        await run.tick(0.1)
    return []


async def _await_condition(run: Run, limit: float) -> list[str]:
    condition, since = run.target.settle.until, run.now()
    while condition:
        read_at, value = run.last_sample(condition.metric.name) or (0.0, 0.0)
        if read_at > since and condition.holds(value, condition.offset):
            break
        if run.now() > limit:
            return [f"the target's `settle.until` condition, {condition}, was not met within `settle.within`"]
        await run.tick(0.1)
    return []


def _differ(before: readings.Reading, now: readings.Reading) -> bool:
    if now.section in ("steps", "invariants") or now.error or before.columns == now.columns:
        return False
    # A source may give its rows in any order.
    return Counter(zip(*before.columns.values(), strict=True)) != Counter(zip(*now.columns.values(), strict=True))
