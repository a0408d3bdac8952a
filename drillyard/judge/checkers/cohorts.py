"""Corrects a check for the jobs that were already running when a stage began.

Those jobs count in the stage, which can mislead in two ways. They are mostly slow jobs, so a sound system can look
slow. And if there are many, they can drown the jobs that the fault harmed. A *cohort* is all the jobs that were sent in
one span of time, which has neither flaw.
"""

import math
from dataclasses import replace

import numpy as np

from drillyard.judge.checkers import checks
from drillyard.judge.history import attribution
from drillyard.judge.history.jobs import Jobs
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.metrics.registry import measure
from drillyard.judge.wording import seconds
from drillyard.records.result import CheckResult
from drillyard.spec.checks import Condition

_MOST_COHORTS = 40


def reconsider(phase: Phase, condition: Condition, result: CheckResult, confidence: float | None) -> CheckResult:
    """`result` is for all of the stage's jobs."""
    metric, threshold = condition.metric, result.threshold
    earlier = int(np.count_nonzero(phase.jobs.due < phase.start))
    of_all_jobs = metric.kind.sampled and metric.kind.of_job_outcomes and metric.scope != "touched"
    if not (earlier and of_all_jobs) or threshold is None:
        return result
    first, length = float(phase.jobs.due[0]), phase.end - phase.start
    count = min(math.ceil(2 * (phase.start - first) / length) + 1, _MOST_COHORTS) if length > 0 else 0
    spans = [(float(start), float(start) + length) for start in np.linspace(first, phase.start, count)]
    strict = confidence and 1 - (1 - confidence) / max(count, 1)

    def decide(jobs: Jobs, confidence: float | None) -> CheckResult:
        found = measure(replace(phase, jobs=jobs, under_way=None), metric, confidence, threshold)
        return checks.decide(result.stage, condition, found, threshold, confidence)

    if result.outcome == "fail":
        whole = decide(_sent_between(phase, first, phase.end), confidence)
        if whole.outcome == "fail" or any(decide(_sent_between(phase, *it), strict).outcome == "fail" for it in spans):
            return result
        note = "the slow jobs that were already running when the stage began may explain that; make the stage longer"
        return result.model_copy(update={"outcome": "inconclusive", "note": note})
    if earlier <= len(phase.jobs) / 3:
        return result
    for start, end in reversed(spans):
        if (cohort := decide(_sent_between(phase, start, end), strict)).outcome == "fail":
            ago = phase.start - start
            when = f"in the {seconds(length)} from {seconds(ago)} before it began" if ago > 1e-6 else "during it"
            return cohort.model_copy(update={"note": f"among the jobs that were sent {when}"})
    if phase.hit and decide(_as_in_a_long_stage(phase, phase.hit), None).outcome == "fail":
        note = "the jobs that the fault hit miss it, and most others never met the fault; make the stage longer"
        return result.model_copy(update={"outcome": "inconclusive", "note": note})
    return result


def _sent_between(phase: Phase, start: float, end: float) -> Jobs:
    history = phase.history
    jobs = history.log.between(start, end).counted()
    jobs = jobs[attribution.treated(history, jobs, phase.treated_share)]
    # Jobs that began before an earlier stage ended may have been harmed by that stage.
    ends = [it.lifted.at for it in history.attempts if it.lifted and it.lifted.at <= phase.start]
    jobs = jobs[(jobs.due >= max(ends, default=-math.inf)) | np.isin(jobs.number, phase.jobs.number)]
    return jobs.as_of(phase.jobs.known_until) if phase.jobs.known_until < history.through else jobs


def _as_in_a_long_stage(phase: Phase, hit: Jobs) -> Jobs:
    """The jobs that were hit, and only as many others as make up the number that was sent during the stage."""
    jobs = phase.jobs
    chosen, during = np.isin(jobs.number, hit.number), jobs.due >= phase.start
    chosen[np.flatnonzero(during & ~chosen)[: max(int(during.sum()) - len(hit), 0)]] = True
    return jobs[chosen]
