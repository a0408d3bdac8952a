"""How long the system took to return to its steady state after a stage."""

from drillyard.judge.metrics.base import Meter
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase, signs_of_recovery
from drillyard.spec.metrics import Metric


class RecoveryTime(Meter):
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        if (found := phase.recovery) is None:
            return Estimate(None, note="only a stage has a recovery time")
        if not signs_of_recovery(phase.history):
            return Estimate(
                None, note="the drill's `steady_state` has no check on jobs or probes that could show recovery"
            )
        if found.proved is None:
            return Estimate(None, found.earliest, note="the system was not seen to recover")
        return Estimate(
            found.proved,
            found.earliest,
            found.proved,
            "data is missing for part of that time, so the system may have recovered sooner",
        )
