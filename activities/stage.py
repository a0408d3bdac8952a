"""The four steps of an attempt at a stage."""

from typing import Literal

from temporalio import activity

from drillyard.activities.runtime.run import Run, UnrecoverableError
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.watching import readings
from drillyard.activities.watching.faults import Faults
from drillyard.activities.watching.observer import Observer
from drillyard.errors import Refused
from drillyard.judge import live
from drillyard.judge.history import models
from drillyard.records.evidence import Ending, Verified
from drillyard.records.requests import Step


@named_step("drillyard.inject")
async def inject(at: Step) -> None:
    run = await Services.current().run(at.run_id)
    faults = Faults(run, at)
    await run.until_load_reports()
    try:
        if await run.store.halted():
            await faults.end("stopped", "`drillyard stop --all` halted all drills")
        elif why := models.overspent(run.history):
            await faults.end("spent", why)
        else:
            await faults.inject()
    except Refused as refusal:
        await faults.end("refused", str(refusal))


@named_step("drillyard.observe")
async def observe(at: Step) -> Ending:
    run = await Services.current().run(at.run_id)
    faults = Faults(run, at)
    if faults.lifted:
        return faults.lifted.why
    if activity.info().attempt > 1 or not faults.injected:
        return await faults.end("interrupted", "the worker stopped watching the faults, so they were removed")
    return await Observer(run, faults, faults.injected).watch()


@named_step("drillyard.roll_back")
async def roll_back(at: Step) -> bool:
    """True if every fault of the attempt was undone."""
    run = await Services.current().run(at.run_id)
    try:
        return not await Faults(run, at).roll_back()
    except UnrecoverableError:
        return False


@named_step("drillyard.verify")
async def verify(at: Step) -> Literal["recovered", "lost_sight", "harmed"]:
    """`lost_sight`: the system has recovered, but a crash has hidden how some of the stage's jobs ended."""
    run = await Services.current().run(at.run_id)
    await run.until_load_reports()
    # Counted from now, so that time in which Drillyard itself was down is not held against the system.
    limit = run.now() + run.drill.recover_within + run.drill.recovery_span + _time_for_two_jobs(run)
    while (recovered := live.recovered_at(run.history, at.stage, at.attempt, run.history.through)) is None:
        if run.history.through > limit or models.overspent(run.history):
            break
        await run.tick(0.1)
    await run.record(Verified(at=run.now(), stage=at.stage, attempt=at.attempt), f"{at.stage}-{at.attempt}-verified")
    if recovered is None or readings.violated(run):
        return "harmed"
    attempt = run.history.attempt(at.stage, at.attempt)
    if attempt and attempt.lifted and not (attempt.completed and at.stage == len(run.drill.stages) - 1):
        # The next faults must not meet this attempt's jobs, or nobody could say which of them did the harm.
        while live.undecided(run.history, 0, attempt.lifted.at, run.now()):
            await run.tick(0.1)
    return "lost_sight" if attempt and live.orphans(run.history, attempt) else "recovered"


def _time_for_two_jobs(run: Run) -> float:
    """Each window starts with a job."""
    return 2 / run.history.load.rate if run.history.load else 0.0
