"""Counts each ledger's rows before the faults, so that the judge can tell what other traffic adds to it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from drillyard.activities.runtime.run import Run
from drillyard.activities.sources.client import NotCreatedYet
from drillyard.activities.sources.selection import Found, Wanted
from drillyard.activities.watching import readings
from drillyard.activities.watching.ours import Ours
from drillyard.errors import Unavailable
from drillyard.judge import live
from drillyard.records.evidence import Census


async def take_at_start(run: Run) -> None:
    """Call before any job is sent."""
    for name, found in (await _read(run, lambda _: Wanted(lambda _: False, needs_a_key=False))).items():
        census = Census(at=run.now(), effect=name, when="start", rows=found.total, unmatched=found.total)
        await run.record(census, f"census-start-{name}")


async def take_in_baseline(run: Run) -> None:
    def wanted(ours: Ours) -> Wanted:
        return Wanted(ours.has, fingerprint=ours.fingerprint)

    read, at = await _read(run, wanted), run.now()
    # A captured key is known only once its job has ended.
    if any(run.target.ledgers[name].equals != "{job_id}" for name in read):
        while run.history.through < at or live.undecided(run.history, 0, at, at):
            await run.tick()
    await run.refresh()
    for name, found in read.items():
        ours = Ours(run, run.target.ledgers[name])
        census = (await readings.of_rows(ours, "effects", name, found)).census("baseline", at)
        if late := await asyncio.to_thread(sum, map(ours.fingerprints().__contains__, found.fingerprints)):
            census = census.model_copy(update={"unmatched": census.unmatched - late, "rows_hold_ids": False})
        await run.record(census, f"census-baseline-{name}")


async def _read(run: Run, wanted: Callable[[Ours], Wanted]) -> dict[str, Found]:
    read: dict[str, Found] = {}
    for name, ledger in run.target.ledgers.items() if run.history.load else ():
        # The final reading reports a ledger that cannot be read.
        with suppress(Unavailable):
            try:
                read[name] = await run.reader.read("effects", name, wanted(Ours(run, ledger)))
            except NotCreatedYet:
                read[name] = Found()
    return read
