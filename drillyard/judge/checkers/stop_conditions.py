"""Whether each stop condition had the data that it needed. One that could not fire shows nothing by not firing."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Caveat, Doubt, Statement
from drillyard.judge.history.series import Samples
from drillyard.judge.live import FEWEST_JOBS
from drillyard.judge.metrics.phase import Phase, watchable
from drillyard.judge.metrics.registry import measure, threshold_of
from drillyard.judge.wording import out_of
from drillyard.spec.checks import Condition


def check(run: Analysis) -> Iterator[Statement]:
    for condition in watchable(run.history, run.history.drill.stop_when):
        for stage in run.stages:
            if not (stage.last and stage.last.attempt.completed):
                continue
            phase, where = stage.last.phase, f"in stage {stage.planned.name}"
            if why := _missing_data(run, phase, condition):
                yield Doubt(
                    f"Drillyard cannot tell whether stop condition {condition} held {where}: {why}", stage.index
                )
            elif condition.metric.kind.needs_load and _fullest_window(phase, condition) < FEWEST_JOBS:
                yield Caveat(
                    f"stop condition {condition} could not have fired {where}, "
                    f"because no window had the {FEWEST_JOBS} jobs that it needs"
                )


def _missing_data(run: Analysis, phase: Phase, condition: Condition) -> str:
    metric = condition.metric
    if metric.scope == "probe":
        samples = run.history.samples.get(metric.name) or Samples()
        values = samples.value[(samples.at >= phase.start) & (samples.at <= phase.end)]
        if unread := int(np.count_nonzero(np.isnan(values))):
            return f"the probe could not be read {out_of(unread, len(values), 'time')} ({samples.error})"
    if (found := measure(phase, metric)).value is None:
        return f"it never had data, because {found.note}"
    return f"the baseline has no {metric}" if threshold_of(condition, run.baseline) is None else ""


def _fullest_window(phase: Phase, condition: Condition) -> int:
    history, tenant = phase.history, condition.metric.tenant
    jobs = history.log.between(phase.start - history.drill.window - phase.jobs.deadline, phase.end).counted()
    jobs = jobs if tenant is None else history.of_tenant(jobs, tenant)
    ended = np.sort(jobs.due + jobs.latency)
    moments = np.append(ended[(ended >= phase.start) & (ended <= phase.end)], phase.end)
    return int((jobs.due.searchsorted(moments, "right") - ended.searchsorted(moments - history.drill.window)).max())
