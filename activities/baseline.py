"""The baseline: the system under load and no fault."""

from drillyard.activities.runtime.run import TICK, Run
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.watching import census, readings
from drillyard.activities.watching.sampler import record_traffic
from drillyard.errors import Unavailable
from drillyard.judge import live
from drillyard.judge.history import models
from drillyard.judge.history.drift import drift
from drillyard.judge.history.run import History
from drillyard.judge.metrics.phase import baseline_phase
from drillyard.records.evidence import Baseline
from drillyard.records.requests import Step
from drillyard.system.processor import busy_seconds

_MOST_BASELINES = 6


@named_step("drillyard.take_baseline")
async def take_baseline(at: Step) -> bool:
    """True if the system is healthy enough to be drilled."""
    run = await Services.current().run(at.run_id)
    if not run.history.baseline_span:
        await _warm_up(run)
        await _measure(run)
    await _await_jobs(run)
    while _worth_taking_again(run.history):
        await _measure(run)
        await _await_jobs(run)
    if live.baseline_problem(run.history) is None:
        await census.take_in_baseline(run)
    for name in run.target.invariants:
        reading = await readings.read(run, "invariants", name, tries=3)
        await readings.record(run, reading, "baseline", run.now(), key=f"baseline-{name}")
    if unhealthy := live.baseline_problem(await run.refresh()) is not None:
        await record_traffic(run)  # The run ends here, and its last calls may say why.
    return not unhealthy


async def _warm_up(run: Run) -> None:
    await run.until_load_reports()
    end = run.now() + run.drill.warmup
    while run.now() < end:
        await run.tick(min(0.5, end - run.now()))


async def _await_jobs(run: Run) -> None:
    """A job that is still running when a fault comes belongs to the stage, so the baseline's must end first."""
    while not live.baseline_decided(run.history):
        await run.tick()


def _worth_taking_again(history: History) -> bool:
    """A system that is still warming up gets more time. One that is slowing down gets one more try."""
    phase = baseline_phase(history)
    if not phase or history.drill.counted or phase.jobs.undecided.any() or not (moved := drift(phase.jobs)):
        return False
    return history.baselines_taken < (_MOST_BASELINES if moved[0] > moved[1] else 2)


async def _measure(run: Run) -> None:
    await run.until_load_reports()
    started, load, busy = run.now(), run.drill.counted, busy_seconds()
    ended = started + run.drill.baseline
    await run.record(Baseline(started=started))
    while not (live.batch_ended(run.history, started, load.in_baseline) if load else run.now() >= ended):
        await run.tick(TICK if load else min(0.5, ended - run.now()))
        await _check_load_since(run, started)
        if models.overspent(run.history):
            ended = run.now()
            break
    await _check_load_since(run, started)
    used = busy_seconds() - busy if load else None
    await run.record(Baseline(started=started, ended=run.now() if load else ended, cpu_seconds=used))
    await run.refresh()


async def _check_load_since(run: Run, started: float) -> None:
    if ((await run.store.control(run.id)).generator_started or 0) > started:
        raise Unavailable("the load restarted during the baseline, so the baseline is measured again")
