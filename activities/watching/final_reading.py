"""Waits for late effects after the load has ended, and then reads every source for the last time."""

from collections import Counter

from drillyard.activities.runtime.run import Run
from drillyard.activities.watching import readings
from drillyard.activities.watching.sampler import record_traffic

_STILL_FOR = 0.5
"""Records that do not change in this time count as at rest."""


async def _drain(run: Run, limit: float) -> list[str]:
    while not (answer := await record_traffic(run)) or answer[1]:
        if run.now() > limit:
            return ["the links still held traffic at the horizon" if answer else "the injector did not answer"]
        await run.tick(0.1)
    return []


async def _await_condition(run: Run, limit: float) -> list[str]:
    condition, since = run.target.settle.until, run.now()
    while condition:
        read_at, value = run.last_sample(condition.metric.name) or (0.0, 0.0)
        if read_at > since and condition.holds(value, condition.offset):
            break
        if run.now() > limit:
            return [f"{condition} was not met in time"]
        await run.tick(0.1)
    return []


def _differ(before: readings.Reading, now: readings.Reading) -> bool:
    if now.section in ("steps", "invariants") or now.error or before.columns == now.columns:
        return False
    # A source may give its rows in any order.
    return Counter(zip(*before.columns.values(), strict=True)) != Counter(zip(*now.columns.values(), strict=True))
