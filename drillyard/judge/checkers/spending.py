"""What the faults cost in calls to models, whether a cap was reached, and whether a job ran away."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Cost, Doubt, Statement, Warn
from drillyard.judge.history import models
from drillyard.judge.history.jobs import TIMEOUT
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.metrics.registry import measure
from drillyard.judge.wording import cost_of, counted, out_of
from drillyard.spec.metrics import Metric

RUNAWAY_CALLS = 100
_RUNAWAY_FACTOR, _MORE_IF_STOPPED = 10, 30
"""The frameworks that limit an agent's turns allow it 10 to 25."""


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    if not (by_job := models.model_calls_by_job(history)):
        return
    if why := models.overspent(history):
        if models.was_capped(models.model_calls(history)):
            yield Doubt(
                f"Drillyard refused some calls, because {why}",
                root_cause=True,
                jobs=tuple(sources.ids(history, run.capped)),
            )
        elif not any(attempt.lifted and attempt.lifted.why == "spent" for attempt in history.attempts):
            yield Warn(why)
    for stage in run.stages:
        if stage.last and run.baseline:
            text = cost_of(f"stage {stage.planned.name}", _per_job(run.baseline), _per_job(stage.last.phase))
            yield from [Cost(text)] if text else ()
    ids = history.ids(history.jobs)
    # Refused calls cost nothing, and a client that waits as it is told may make many.
    answered = np.array([sum(call.outcome == "accepted" for call in by_job.get(job, ())) for job in ids], np.int64)
    if not (run.any_injected and (usual := int(answered[run.clean].max(initial=0)))):
        return
    stopped = (history.jobs.outcome == TIMEOUT) | run.capped
    ran_away = (answered >= _RUNAWAY_FACTOR * usual) & (
        answered >= np.where(stopped, usual + _MORE_IF_STOPPED, RUNAWAY_CALLS)
    )
    text = (
        f"{out_of(int(ran_away.sum()), len(ids), 'job')} went on calling the model: "
        f"{counted(int(answered.max()), 'call')} in one job, where a job with no fault makes {usual}"
    )
    yield from sources.finding(history, "runaway", ran_away, "", text)


def _per_job(phase: Phase) -> tuple[float | None, ...]:
    names = ("model_calls_per_job", "tokens_per_job", "cost_per_job")
    return tuple(measure(phase, Metric("jobs", "", name)).value for name in names)
