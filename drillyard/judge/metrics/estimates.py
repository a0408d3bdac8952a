"""A measured value with what is known of its error, and how a check is decided on it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.stats import bounds
from drillyard.judge.stats.columns import Floats
from drillyard.records.result import CheckOutcome, Interval
from drillyard.spec.checks import Condition

QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "oldest_job": 1.0}
SHARES = ("success_rate", "timeout_rate")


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


def of_jobs(jobs: Jobs, statistic: str, confidence: float | None = None, threshold: float | None = None) -> Estimate:
    """With no `confidence`, only jobs that are pending or timed out widen the interval."""
    if not len(jobs):
        return Estimate(None, note="there were no jobs")
    if statistic in SHARES:
        return _share(jobs, statistic, confidence)
    quantile = QUANTILES[statistic]
    found = percentile(jobs.latency, jobs.latency_at_most, quantile, confidence if quantile < 1 else None, threshold)
    if np.count_nonzero(np.isfinite(jobs.latency_at_most)) < bounds.rank(quantile, len(jobs)):
        return replace(found, note="jobs that never finished may have taken any longer")
    return found


def _share(jobs: Jobs, statistic: str, confidence: float | None) -> Estimate:
    flags = jobs.ok if statistic == "success_rate" else jobs.timed_out
    count, known, open_ = len(jobs), int(np.count_nonzero(flags)), int(np.count_nonzero(jobs.undecided))
    value = known / (count - open_) if open_ < count else None
    least, most, note = known / count, (known + open_) / count, "some jobs had not ended" if open_ else ""
    if confidence is None:
        return Estimate(value, least, most, note, count)
    # Where every job went the same way, and none came near its deadline, latency has nothing to say of failure.
    telling = 0 < known < count or bounds.within_reach(jobs.latency, jobs.deadline)
    size = bounds.effective_size(flags, jobs.latency if telling else None)
    low, high = bounds.share_bounds(least, size, confidence)[0], bounds.share_bounds(most, size, confidence)[1]
    return Estimate(value, low, high, note, count, size, least)


def percentile(
    at_least: Floats, at_most: Floats, quantile: float, confidence: float | None, threshold: float | None = None
) -> Estimate:
    """Of durations that are each known to lie between two values, in the order in which they began."""
    count = len(at_least)
    place = bounds.rank(quantile, count)
    value = _ranked(at_least, place)
    if confidence is None:
        return Estimate(value, value, _ranked(at_most, place), count=count)
    under = at_least <= (value if threshold is None else threshold)
    telling = threshold is None or bounds.within_reach(at_least, threshold) or bool(under.any() and not under.all())
    size = bounds.effective_size(under, at_least if telling else None)
    low, high = bounds.rank_bounds(quantile, count, size, confidence)
    share = None if threshold is None else float(np.mean(at_most <= threshold))
    return Estimate(value, _ranked(at_least, low), _ranked(at_most, high), "", count, size, share)


def _ranked(values: Floats, place: int) -> float:
    if not 1 <= place <= len(values):
        return -math.inf if place < 1 else math.inf
    return float(np.partition(values, place - 1)[place - 1])
