"""When the steady state came back: the start of the first full window in which it held."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from drillyard.judge.history.jobs import UNSENT
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.metrics.base import Windows
from drillyard.judge.metrics.phase import Recovery, baseline_phase, latency_near_baseline, signs_of_recovery
from drillyard.judge.metrics.registry import threshold_of, window_meter
from drillyard.judge.stats.columns import Flags, Floats
from drillyard.spec.checks import Condition

_CLEARLY_SLOWER = 1.5
_SILENCE = 3.0
"""Seconds without a traffic record after which the injector is taken to have been down."""


def recovery(history: History, attempt: Attempt, now: float) -> Recovery:
    """A little above the latency limit that Drillyard itself chose, recovery is neither proved nor refuted."""
    own, implied = signs_of_recovery(history), latency_near_baseline(history)
    found = _recovery(history, attempt, now, own + implied)
    if not implied or found.earliest < history.drill.recover_within - history.drill.window:
        return found
    lenient = [replace(check, offset=check.offset * _CLEARLY_SLOWER) for check in implied]
    return replace(_recovery(history, attempt, now, own + lenient), proved=found.proved)


def _recovery(history: History, attempt: Attempt, now: float, checks: list[Condition]) -> Recovery:
    if not attempt.lifted:
        return Recovery(None, 0.0)
    if not checks:
        return Recovery(0.0, 0.0)
    lifted, window = attempt.lifted.at, history.drill.window
    now = min(now, _watched_until(history, attempt))
    jobs = history.log.between(lifted, now)
    jobs = jobs[jobs.outcome != UNSENT]
    gaps = [(start, end) for start, end in history.log.gaps() if end > lifted]
    sampled_at = [window_meter(check.metric).moments(history, check.metric) for check in checks]
    moments: list[ArrayLike] = [[lifted], jobs.due, *gaps, *sampled_at]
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
        sure, possible = window_meter(check.metric).holds_in(Windows(history, jobs, starts, window), check, threshold)
        surely &= sure
        maybe &= possible
    for start, end in gaps:
        unwatched = (starts < end) & (starts + window > start)
        surely &= ~unwatched
        maybe |= unwatched
    for start, end in _injector_outages(history, lifted):
        maybe |= (starts < end) & (starts + window > start)
    if history.drill.recovery_span > window and not history.first_rules:
        surely, maybe = _lasting(starts, window, surely, maybe)
    proved, earliest = (float(starts[flags.argmax()]) - lifted if flags.any() else None for flags in (surely, maybe))
    if earliest is not None:
        return Recovery(proved, earliest)
    last_window = max(attempt.verified.at - lifted - window, 0.0) if attempt.verified else 0.0
    return Recovery(proved, last_window, always_broken=True)


def _lasting(starts: Floats, window: float, surely: Flags, maybe: Flags) -> tuple[Flags, Flags]:
    """The steady state must also hold in the next window, and must not later be broken for two windows in a row."""
    following = starts.searchsorted(starts + window - 1e-6)
    next_surely, next_maybe = np.append(surely, False)[following], np.append(maybe, True)[following]
    after_relapses = starts > starts[~maybe & ~next_maybe].max(initial=-np.inf)
    return surely & next_surely & after_relapses, maybe & next_maybe & after_relapses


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
