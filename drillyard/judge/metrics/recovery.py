"""When the steady state came back: the start of the first whole window in which it held."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drillyard.judge.history.jobs import UNSENT, Jobs
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.history.series import Samples
from drillyard.judge.metrics.estimates import QUANTILES, SHARES
from drillyard.judge.metrics.phase import baseline_phase, of_probe, threshold_of, watchable
from drillyard.judge.stats.columns import Flags, Floats, Positions
from drillyard.spec.checks import OPERATORS, Condition

_SILENCE = 3.0


@dataclass(frozen=True)
class Recovery:
    """Seconds from the lifting of the faults. Pending jobs and gaps in the load keep the two apart."""

    proved: float | None
    earliest: float | None
    """None: the steady state was broken in every window that was watched."""


def signs_of_recovery(history: History) -> list[Condition]:
    return [check for check in watchable(history, history.drill.steady_state) if check.metric.scope != "link"]


def recovery(history: History, attempt: Attempt, now: float) -> Recovery:
    checks = signs_of_recovery(history)
    if not attempt.lifted:
        return Recovery(None, 0.0)
    if not checks:
        return Recovery(0.0, 0.0)
    lifted, window = attempt.lifted.at, history.drill.window
    now = min(now, _watched_until(history, attempt))
    jobs = history.log.between(lifted, now)
    jobs = jobs[jobs.outcome != UNSENT]
    gaps = [(start, end) for start, end in history.log.gaps() if end > lifted]
    moments: list[ArrayLike] = [[lifted], jobs.due, *gaps, *(_samples(history, check).at for check in checks)]
    starts = np.unique(np.concatenate(moments))
    starts = starts[(starts >= lifted) & (starts + window <= now)]
    if not len(starts):
        return Recovery(None, 0.0)

    surely = starts + window <= (_loaded_until(history) if history.load else now)
    maybe = np.ones(len(starts), np.bool_)
    baseline = baseline_phase(history) if any(check.baseline_factor is not None for check in checks) else None
    for check in checks:
        if (threshold := threshold_of(check, baseline)) is None:
            return Recovery(None, 0.0)
        if check.metric.scope == "probe":
            sure, possible = _of_probe(_samples(history, check), check, threshold, starts, window)
        else:
            own = history.of_tenant(jobs, check.metric.name) if check.metric.scope == "tenant" else jobs
            sure, possible = _of_jobs(own, check, threshold, starts, window)
        surely &= sure
        maybe &= possible
    for start, end in gaps:
        unwatched = (starts < end) & (starts + window > start)
        surely &= ~unwatched
        maybe |= unwatched
    for start, end in _injector_outages(history, lifted):
        maybe |= (starts < end) & (starts + window > start)
    proved, earliest = (float(starts[flags.argmax()]) - lifted if flags.any() else None for flags in (surely, maybe))
    return Recovery(proved, earliest)


def _injector_outages(history: History, since: float) -> list[tuple[float, float]]:
    """Links go down with the injector, so jobs that fail while it is silent prove nothing against the system."""
    link = next(iter(history.traffic.values()), None)
    at = link.at.values[max(link.at.values.searchsorted(since) - 1, 0) :] if link else np.zeros(0)
    return [(float(at[place]), float(at[place + 1])) for place in np.flatnonzero(np.diff(at) > _SILENCE)]


def _watched_until(history: History, attempt: Attempt) -> float:
    """The next fault ends the watch, as the end of the watch itself does."""
    if attempt.verified:
        return attempt.verified.at
    later = history.attempts[history.attempts.index(attempt) + 1 :]
    return min((other.injected.at for other in later if other.injected), default=np.inf)


def _loaded_until(history: History) -> float:
    load = history.load
    if load and load.max_jobs and history.job_count >= load.max_jobs:
        sent = history.jobs.due[history.jobs.outcome != UNSENT]
        return min(history.through, float(sent.max(initial=0.0)) + 1 / load.rate)
    return history.through


def _samples(history: History, check: Condition) -> Samples:
    return (history.samples.get(check.metric.name) if check.metric.scope == "probe" else None) or Samples()


def _count(flags: Flags, first: Positions, last: Positions) -> Positions:
    running = np.concatenate([[0], flags.cumsum()])
    return np.asarray(running[last] - running[first])


def _of_jobs(jobs: Jobs, check: Condition, threshold: float, starts: Floats, window: float) -> tuple[Flags, Flags]:
    """For each window, whether the check surely held, and whether it may have."""
    if not len(jobs):
        return np.zeros(len(starts), np.bool_), np.ones(len(starts), np.bool_)
    first = jobs.due.searchsorted(starts)
    # At a low rate, a window reaches on to the next job.
    last = np.minimum(np.maximum(jobs.due.searchsorted(starts + window), first + 1), len(jobs))
    size, statistic, holds = last - first, check.metric.statistic, OPERATORS[check.op]
    if statistic in SHARES:
        known = _count(jobs.ok if statistic == "success_rate" else jobs.timed_out, first, last)
        extremes = [known, known + _count(jobs.undecided, first, last)]
        ends = [holds(np.round(count / np.maximum(size, 1), 9), round(threshold, 9)) for count in extremes]
    else:
        rank = np.maximum(np.ceil(QUANTILES[statistic] * size - 1e-9), 1)
        needed = rank if check.op in ("<", "<=") else size - rank + 1
        latencies = [np.nan_to_num(jobs.latency), jobs.latency_at_most]
        ends = [_count(holds(latency, threshold), first, last) >= needed for latency in latencies]
    sure, possible = ends[0] & ends[1] & (size > 0), ends[0] | ends[1] | (size == 0)
    if statistic == "success_rate" and not check.holds(0.0, threshold):
        # A window that opens on the tail of the outage would date the recovery too early.
        opener = np.minimum(first, len(jobs) - 1)
        sure &= jobs.ok[opener]
        possible &= jobs.ok[opener] | jobs.undecided[opener] | (size == 0)
    return sure, possible


def _of_probe(
    samples: Samples, check: Condition, threshold: float, starts: Floats, window: float
) -> tuple[Flags, Flags]:
    first, last = samples.at.searchsorted(starts), samples.at.searchsorted(starts + window, "right")
    if check.metric.statistic == "last":
        # It must hold all through the window, not only at its end.
        unread = np.isnan(samples.value)
        possible = _count(~OPERATORS[check.op](samples.value, threshold) & ~unread, first, last) == 0
        return possible & (last > first) & (_count(unread, first, last) == 0), possible
    _, examples, which = np.unique(first * (len(samples.at) + 1) + last, return_index=True, return_inverse=True)
    found = [of_probe(samples, check.metric.statistic, start, start + window) for start in starts[examples]]
    outcomes = np.array([estimate.outcome(check, threshold) for estimate in found])[which]
    return outcomes == "pass", outcomes != "fail"
