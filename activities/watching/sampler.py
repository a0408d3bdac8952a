"""The loops that last as long as a run: keeping its claim, and sampling links, probes and invariants."""

import asyncio
from contextlib import suppress

from drillyard.activities.runtime.run import Run, RunClosed, UnrecoverableError
from drillyard.activities.runtime.step import together
from drillyard.activities.watching import readings
from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import Call, Note, Sample
from drillyard.records.requests import Step

_TRAFFIC_EVERY = 0.5
_CLAIM_EVERY = 2.0


async def sample_until_closed(run: Run, at: Step) -> None:
    with suppress(RunClosed):
        await together(
            _keep_claim(run, at),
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
            raise RunClosed(f"run {run.id} has taken its final readings, so its target may be closed") from None
    await run.record_source_warnings()
    await run.record(Sample(at=run.now(), probe=probe, value=value, error=problem))


async def record_traffic(run: Run) -> tuple[str, int] | None:
    """Returns the id of the injector's start and how much traffic it is holding, or None if it does not answer."""
    try:
        observed = await run.injector.observe(run.id)
    except (Unavailable, Refused):
        return None
    skew = run.injector_skew(observed.now)
    if observed.intercepted:
        await run.record(observed.intercepted.model_copy(update={"at": observed.now + skew}))
    for traffic in observed.links:
        # Recorded even when idle, as the judge's sign that the injector was alive.
        sightings = [each.model_copy(update={"at": each.at + skew}) for each in traffic.sightings]
        calls = [_shifted(call, skew) for call in traffic.calls] if skew else traffic.calls
        await run.record(traffic.model_copy(update={"at": traffic.at + skew, "sightings": sightings, "calls": calls}))
    return observed.boot, observed.held


def _shifted(call: Call, skew: float) -> Call:
    return call.model_copy(update={"at": call.at + skew, "gave_up_at": call.gave_up_at and call.gave_up_at + skew})


async def _keep_claim(run: Run, at: Step) -> None:
    while True:
        # The next injection meets the same refusal, such as an expired authorization, and records it.
        with suppress(Unavailable, Refused):
            claim = await run.injector.claim(run.ticket(at.learn_writes))
            if claim.holder != run.id:
                raise UnrecoverableError(
                    f"this run did not renew its reservation of the target in time, so run {claim.holder} took it over"
                )
        await run.tick(_CLAIM_EVERY)


async def _follow_links(run: Run) -> None:
    known_boot = None
    while True:
        if answer := await record_traffic(run):
            boot, _ = answer
            if known_boot not in (None, boot):
                text = "the injector restarted, and no traffic could pass through its links until it was back"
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
        if run.history.attempts and (run.history.attempts[-1].lifted or run.drill.tries_cases):
            reading = await readings.read(run, "invariants", invariant)
            if reading.count:
                await readings.record(run, reading, "watch", run.now())
                return
        await run.tick(readings.INVARIANTS_EVERY)
