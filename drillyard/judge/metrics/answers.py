"""The share of right answers, among the jobs that reported success."""

import numpy as np

from drillyard.judge.history import answers
from drillyard.judge.history.jobs import OK, Jobs
from drillyard.judge.metrics.base import Meter
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.stats import bounds
from drillyard.spec.metrics import Metric


class CorrectRate(Meter):
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        jobs = phase.jobs[phase.jobs.outcome == OK]
        flags = answers.are(phase.history, jobs, "right")
        right, wrong = int(np.count_nonzero(flags)), len(self.offenders(phase, metric, 0))
        if not right + wrong:
            return Estimate(None, note="no job's answer was checked")
        least, most, count = right / len(jobs), 1 - wrong / len(jobs), len(jobs)
        note = "some answers could not be checked" if right + wrong < count else ""
        if confidence is None:
            return Estimate(right / (right + wrong), least, most, note, count)
        size = bounds.effective_size(flags)
        low, high = bounds.share_bounds(least, size, confidence)[0], bounds.share_bounds(most, size, confidence)[1]
        return Estimate(right / (right + wrong), low, high, note, count, size, least)

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        return phase.jobs[answers.are(phase.history, phase.jobs, "wrong")]
