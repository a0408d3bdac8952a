"""A measured value with what is known of its error, and how a check is decided on it."""

import math
from dataclasses import dataclass

import numpy as np

from drillyard.judge.stats import bounds
from drillyard.judge.stats.columns import Floats
from drillyard.records.result import CheckOutcome, Interval
from drillyard.spec.checks import Condition
from drillyard.spec.metrics import Metric


@dataclass(frozen=True)
class Estimate:
    """The true value lies from `low` to `high`. `note` says what, other than chance, keeps them apart."""

    value: float | None
    low: float = -math.inf
    high: float = math.inf
    note: str = ""
    count: int = 0
    effective: float | None = None
    share: float | None = None

    @staticmethod
    def exactly(value: float) -> "Estimate":
        return Estimate(value, value, value)

    @property
    def interval(self) -> Interval:
        return (self.low if math.isfinite(self.low) else None, self.high if math.isfinite(self.high) else None)

    def outcome(self, check: Condition, threshold: float) -> CheckOutcome:
        # Shares such as 27/30 and 90% differ in their last bit.
        low, high, threshold = (round(number, 9) for number in (self.low, self.high, threshold))
        if check.holds(low, threshold) and check.holds(high, threshold):
            return "pass"
        candidates = (low, high, min(max(threshold, low), high))
        return "inconclusive" if any(check.holds(value, threshold) for value in candidates) else "fail"


def quantile_of(metric: Metric) -> float:
    assert metric.kind.quantile is not None, f"{metric} is measured as a percentile, and is not described as one"
    return metric.kind.quantile


def percentile(
    at_least: Floats,
    at_most: Floats,
    quantile: float,
    confidence: float | None,
    threshold: float | None,
    first_rules: bool,
) -> Estimate:
    """Of durations that are each known to lie between two values, in the order in which they began."""
    count = len(at_least)
    place = bounds.rank(quantile, count)
    value = _ranked(at_least, place)
    if confidence is None:
        return Estimate(value, value, _ranked(at_most, place), count=count)
    under = at_least <= (value if threshold is None else threshold)
    use_latency = threshold is None or bounds.within_reach(at_least, threshold) or bool(under.any() and not under.all())
    burst = threshold is not None and not first_rules and bounds.may_be_a_burst(at_least, threshold)
    size = bounds.effective_size(under, at_least if use_latency or burst else None, may_be_a_burst=burst)
    low, high = bounds.rank_bounds(quantile, count, size, confidence)
    share = None if threshold is None else float(np.mean(at_most <= threshold))
    return Estimate(value, _ranked(at_least, low), _ranked(at_most, high), "", count, size, share)


def _ranked(values: Floats, place: int) -> float:
    if not 1 <= place <= len(values):
        return -math.inf if place < 1 else math.inf
    return float(np.partition(values, place - 1)[place - 1])
