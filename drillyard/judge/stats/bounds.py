"""Exact one-sided bounds, on the number of independent jobs that a correlated sample is worth."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy import special

from drillyard.judge.stats.columns import Flags, Floats

_FEWEST_JOBS = 10
_SHORT = 60
_SHORT_REACH = 5
_SHORT_MARGIN = 1.5
_MOST_BLOCKS = 2048
_MOST_RANKED = 20_000
_MOST_JOBS = 10**9


def share_bounds(share: float, size: float, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's. Each side holds with `confidence`; `size` need not be whole."""
    hits, misses = share * size, (1 - share) * size
    low = float(special.betaincinv(hits, misses + 1, 1 - confidence)) if hits > 0 else 0.0
    high = float(special.betaincinv(hits + 1, misses, confidence)) if misses > 0 else 1.0
    return min(low, share), max(high, share)


def rank(quantile: float, count: int) -> int:
    """Of a percentile among `count` sorted values, from 1."""
    return max(math.ceil(quantile * count - 1e-9), 1)


def rank_bounds(quantile: float, count: int, size: float, confidence: float) -> tuple[int, int]:
    """The ranks of the order statistics that bound a percentile. 0 and `count + 1` mean that none does."""
    ranks = range(count + 1)
    low = bisect_left(ranks, True, key=lambda under: share_bounds(under / count, size, confidence)[1] > quantile)
    high = bisect_left(ranks, True, key=lambda under: share_bounds(under / count, size, confidence)[0] >= quantile)
    return low, high


def size_to_decide(share: float, threshold: float, confidence: float) -> int | None:
    """How many independent jobs with this share put both bounds on one side of the threshold, if any number does."""

    def decided(size: int) -> bool:
        low, high = share_bounds(share, size, confidence)
        return low > threshold or high < threshold

    return bisect_left(range(1, _MOST_JOBS), True, key=decided) + 1 if decided(_MOST_JOBS) else None


def effective_size(flags: Flags, latency: Floats | None = None, *, may_be_a_burst: bool = False) -> float:
    """What `flags`, in the order of their jobs, are worth in independent jobs.

    A few failures say little of how they cluster, and a sample that missed the bursts says nothing. The jobs'
    `latency` shows the same queue in every job, so its correlation counts too.
    """
    count = len(flags)
    inflation = _inflation(flags.astype(np.float64))
    if latency is not None:
        inflation = max(inflation, _inflation_by_latency(latency))
    if may_be_a_burst and latency is not None and count >= 4 and np.ptp(latency):
        # So few jobs can hide a queue, or lie in one burst of it. The most correlation that they allow is assumed.
        first = min(_rank_correlation(latency) + _SHORT_MARGIN / math.sqrt(count), 0.95)
        return min(count / inflation, count * (1 - first) / (1 + first))
    # One long outage would otherwise count as two or three jobs, and prove nothing.
    return min(count, max(count / inflation, _FEWEST_JOBS, math.sqrt(count)))


def is_one_burst(size: float, count: int) -> bool:
    """Whether a sample has its effective size only by the fixed floor, being too short to outlast a queue's burst."""
    return math.sqrt(count) < size == _FEWEST_JOBS < count


def size_by_spread(shares: Sequence[float], confidence: float) -> float:
    """Korn and Graubard's: the independent jobs whose share would vary as much as the mean of these runs' shares."""
    mean, variance = statistics.fmean(shares), statistics.variance(shares) / len(shares)
    if not variance:
        return math.inf
    # A few runs give only a rough variance. At a confidence of one half, both quantiles are zero.
    rough = special.stdtrit(len(shares) - 1, confidence) / special.ndtri(confidence) if confidence > 0.5 else 1
    return mean * (1 - mean) / variance / max(float(rough), 1) ** 2


def within_reach(latency: Floats, threshold: float, reach: float = 3) -> bool:
    """Whether the sample's ordinary spread could carry a job across the threshold."""
    low, middle, high = np.maximum(np.quantile(latency, [0.1, 0.5, 0.9]), 1e-6)
    return bool(middle * (low / middle) ** reach <= threshold <= middle * (high / middle) ** reach)


def may_be_a_burst(latency: Floats, threshold: float) -> bool:
    """Whether the sample is too short to show its own spread, and a queue could carry its jobs across the threshold."""
    if len(latency) >= _SHORT:
        return False
    under = latency[latency < threshold]
    if not len(under):
        # Jobs that all timed out at the threshold show an outage, and no spread.
        return bool(np.median(latency) > 1.05 * threshold) and within_reach(latency, threshold, _SHORT_REACH)
    # A queue slows jobs by degrees. A fault leaves a gap between those that it harmed and the rest.
    near = len(under) < len(latency) and under.max() * 3 >= threshold
    return bool(near) or within_reach(under, threshold, _SHORT_REACH)


def _correlations(series: Floats) -> Floats:
    """At each lag, from 0."""
    power = np.abs(np.fft.rfft(series - series.mean(), 2 * len(series))) ** 2
    covariance = np.fft.irfft(power)[: len(series)]
    return np.asarray(covariance / covariance[0])


def _inflation(series: Floats) -> float:
    """The variance of the series' mean, over what it would be with no correlation."""
    width = math.ceil(len(series) / _MOST_BLOCKS)
    if len(series) < 4 or not np.ptp(blocks := series[: len(series) // width * width].reshape(-1, width).mean(axis=1)):
        return 1.0
    correlations = _correlations(blocks)
    # Geyer's initial monotone sequence, which follows memory longer than one job.
    pairs = np.minimum.accumulate(correlations[: len(blocks) // 2 * 2].reshape(-1, 2).sum(axis=1))
    first = float(correlations[1])
    total = max(2 * float(pairs[pairs > 0].sum()) - 1, (1 + first) / (1 - first))
    if width == 1:
        # The estimate runs low where few jobs fail, and one more clustered failure would have moved it much.
        rarer = min(float(series.sum()), float(len(series) - series.sum()))
        total *= 1 + (total - 1) / (total * math.sqrt(rarer)) * 2 if total > 1 else 1
    return max(1.0, total * width * float(blocks.var() / series.var()))


def _inflation_by_latency(latency: Floats) -> float:
    middle = max(len(latency) - _MOST_RANKED, 0) // 2
    sample = latency[middle : middle + _MOST_RANKED]
    count = len(sample)
    if count < 4 or not np.ptp(sample):
        return 1.0
    first = _rank_correlation(sample)
    if first < 1.5 / math.sqrt(count):
        return 1.0
    # An upper bound: the estimate's known bias, and its standard error one and a half times.
    first = min(first + (1 + 3 * first) / count + 1.5 * math.sqrt((1 - first**2) / count), 0.999)
    return (1 + first) / (1 - first)


def _rank_correlation(sample: Floats) -> float:
    """Of each job's latency with the next one's."""
    ordered, count = np.sort(sample), len(sample)
    ranks = (ordered.searchsorted(sample, "left") + ordered.searchsorted(sample, "right")) / 2
    # Normal scores weigh all jobs alike. Exponential ones weigh the slowest, which in a queue cluster the most.
    scores = (special.ndtri(ranks / count), -np.log1p(-ranks / count))
    return max(float(_correlations(each)[1]) for each in scores)
