"""Whether latency changed over a series of jobs by more than chance explains."""

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.stats.columns import Floats

_FEWEST_JOBS = 5
_LEAST_SECONDS = 0.1
_LEAST_RATIO = 1.5
_BACKLOG_SLOPE = 0.25
"""Seconds of latency gained or lost each second, from which a queue is clearly filling or draining."""


def clearly_slower(one: Floats, other: Floats) -> bool:
    """Whether most latencies of `one` lie well above most of `other`."""
    return _apart(one, other) and float(np.median(one)) >= _LEAST_RATIO * float(np.median(other))


def drift(jobs: Jobs) -> tuple[float, float] | None:
    """The median latency of the first third of the jobs and of the last, if they clearly differ."""
    third = len(jobs) // 3
    if third < _FEWEST_JOBS:
        return None
    first, last = jobs[:third], jobs[-third:]
    before, after = float(np.median(first.latency)), float(np.median(last.latency))
    slow, fast = (first.latency, last.latency) if before > after else (last.latency, first.latency)
    backlog = abs(before - after) >= _BACKLOG_SLOPE * float(np.median(last.due) - np.median(first.due))
    return (before, after) if clearly_slower(slow, fast) or (backlog and _apart(slow, fast)) else None


def _apart(slow: Floats, fast: Floats) -> bool:
    if min(len(slow), len(fast)) < _FEWEST_JOBS:
        return False
    return bool(np.quantile(slow, 0.1) > np.quantile(fast, 0.9) and np.median(slow) - np.median(fast) >= _LEAST_SECONDS)
