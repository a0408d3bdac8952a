"""The loops that last as long as a run: keeping its claim, and sampling links, probes and invariants."""

import asyncio
from contextlib import suppress

from drillyard.activities.runtime.run import GaveUp, Over, Run
from drillyard.activities.runtime.step import together
from drillyard.activities.watching import readings
from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import Note, Sample
from drillyard.records.requests import Step

_TRAFFIC_EVERY = 0.5
_CLAIM_EVERY = 2.0


async def sample_until_closed(run: Run, at: Step) -> None:
    with suppress(Over):
        await together(
            _hold(run, at),
            _follow_links(run),
            *(_follow_probe(run, name) for name in run.target.probes),
            *(_follow_invariant(run, name) for name in run.target.invariants),
        )


async def _sample(run: Run, probe: str) -> None:
    try:
        value, problem = await run.reader.probe(probe), ""
    except Unavailable as error:
        value, problem = None, str(error)
        if (await run.refresh()).settled:
            raise Over(f"run {run.id} has settled, and its target may be closed") from None
    await run.record(Sample(at=run.now(), probe=probe, value=value, error=problem))


async def record_traffic(run: Run) -> tuple[str, int] | None:
    """Gives the injector's boot and how much it holds back, or nothing if it does not answer."""
    try:
        observed = await run.injector.observe(run.id)
    except (Unavailable, Refused):
        return None
    skew = run.injector_skew(observed.now)
    for traffic in observed.links:
        # Recorded even when idle, as the judge's sign that the injector was alive.
        sightings = [each.model_copy(update={"at": each.at + skew}) for each in traffic.sightings]
        await run.record(traffic.model_copy(update={"at": traffic.at + skew, "sightings": sightings}))
    return observed.boot, observed.held


async def _hold(run: Run, at: Step) -> None:
    while True:
        # A refusal, as of a lapsed authorization, is met again by the next injection, which records it.
        with suppress(Unavailable, Refused):
            claim = await run.injector.claim(run.ticket(at.learn_writes))
            if claim.holder != run.id:
                raise GaveUp(f"its claim on the target lapsed, and run {claim.holder} took it")
        await run.tick(_CLAIM_EVERY)


async def _follow_links(run: Run) -> None:
    known_boot = None
    while True:
        if answer := await record_traffic(run):
            boot, _ = answer
            if known_boot not in (None, boot):
                text = "the injector restarted, and its links were down meanwhile"
                await run.record(Note(at=run.now(), about="interruption", text=text), f"injector-{boot}")
            known_boot = boot
        await asyncio.sleep(_TRAFFIC_EVERY)


async def _follow_probe(run: Run, probe: str) -> None:
    while True:
        began = run.now()
        await _sample(run, probe)
        await asyncio.sleep(max(0.0, began + run.target.probes[probe].every - run.now()))


async def _follow_invariant(run: Run, invariant: str) -> None:
    """While faults are on, their observer reads it. This covers rollback, recovery and settling."""
    while not run.history.settled:
        if run.history.attempts and run.history.attempts[-1].lifted:
            reading = await readings.read(run, "invariants", invariant)
            if reading.count:
                await readings.record(run, reading, "watch", run.now())
                return
        await run.tick(readings.INVARIANTS_EVERY)
