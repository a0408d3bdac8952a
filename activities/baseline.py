"""The baseline: the system under load and no fault."""

from drillyard.activities.runtime.run import Run
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.watching import readings
from drillyard.errors import Unavailable
from drillyard.judge import live
from drillyard.records.evidence import Baseline
from drillyard.records.requests import Step


@named_step("drillyard.take_baseline")
async def take_baseline(at: Step) -> bool:
    """True if the system is healthy enough to be drilled."""
    run = await Services.current().run(at.run_id)
    if not run.history.baseline_span:
        await _measure(run)
    while not live.baseline_decided(run.history):
        await run.tick()
    for name in run.target.invariants:
        reading = await readings.read(run, "invariants", name, tries=3)
        await readings.record(run, reading, "baseline", run.now(), key=f"baseline-{name}")
    return live.baseline_problem(await run.refresh()) is None


async def _measure(run: Run) -> None:
    await run.until_load_reports()
    started = run.now()
    ended = started + run.drill.baseline
    await run.record(Baseline(started=started))
    while run.now() < ended:
        await run.tick(min(0.5, ended - run.now()))
    if ((await run.store.control(run.id)).generator_started or 0) > started:
        raise Unavailable("the load restarted during the baseline, so the baseline is measured again")
    await run.record(Baseline(started=started, ended=ended))
    await run.refresh()
