"""How long a step inside the system took, according to its `steps` source."""

import numpy as np

from drillyard.judge.metrics.base import Meter
from drillyard.judge.metrics.estimates import Estimate, percentile, quantile_of
from drillyard.judge.metrics.phase import Phase
from drillyard.spec.metrics import Metric


class StepDuration(Meter):
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        history, steps = phase.history, phase.own_steps
        if steps is None:
            return Estimate(None, note="the target's `steps` source was not read")
        rows = steps.step == history.texts.code(metric.name)
        took = steps.ended[rows] - steps.started[rows]
        if np.isnan(took).all():
            return Estimate(None, note=f"no job finished step {metric.name}")
        # A step that never ended ran at least until its job ended.
        waited = np.nan_to_num(history.jobs.ended[steps.job[rows]] - steps.started[rows]).clip(0)
        at_least, at_most = np.where(np.isnan(took), waited, took), np.where(np.isnan(took), np.inf, took)
        return percentile(at_least, at_most, quantile_of(metric), confidence, threshold, history.first_rules)
