"""Counts each ledger's rows before the faults, so that the judge can tell what other traffic adds to it."""

from contextlib import suppress

from drillyard.activities.runtime.run import Run
from drillyard.activities.sources.client import NotCreatedYet
from drillyard.activities.sources.reader import Row
from drillyard.activities.watching import readings
from drillyard.errors import Unavailable
from drillyard.judge import live
from drillyard.records.evidence import Census


async def take_at_start(run: Run) -> None:
    """Call before any job is sent."""
    for name, rows in (await _read(run)).items():
        census = Census(at=run.now(), effect=name, when="start", rows=len(rows), unmatched=len(rows))
        await run.record(census, f"census-start-{name}")


async def take_in_baseline(run: Run) -> None:
    read, at = await _read(run), run.now()
    # A captured key is known only once its job has ended.
    if any(run.target.ledgers[name].equals != "{job_id}" for name in read):
        while run.history.through < at or live.undecided(run.history, 0, at, at):
            await run.tick()
    await run.refresh()
    for name, rows in read.items():
        reading = await readings.of_rows(run, "effects", name, rows)
        await run.record(reading.census("baseline", at), f"census-baseline-{name}")


async def _read(run: Run) -> dict[str, list[Row]]:
    read: dict[str, list[Row]] = {}
    for name in run.target.ledgers if run.history.load else ():
        # The final reading reports a ledger that cannot be read.
        with suppress(Unavailable):
            try:
                read[name] = await run.reader.rows("effects", name)
            except NotCreatedYet:
                read[name] = []
    return read
