"""Rates and latencies of all jobs, or of one tenant's."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.metrics.base import WindowMeter, Windows, count_between
from drillyard.judge.metrics.estimates import Estimate, percentile, quantile_of
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.stats import bounds
from drillyard.judge.stats.columns import Flags, Positions
from drillyard.spec.checks import OPERATORS, Condition
from drillyard.spec.metrics import Metric


def _selected(history: History, jobs: Jobs, metric: Metric) -> Jobs:
    return jobs if metric.tenant is None else history.of_tenant(jobs, metric.tenant)


class _OfJobs(WindowMeter):
    def _jobs(self, phase: Phase, metric: Metric) -> Jobs:
        if metric.scope == "touched":
            return phase.jobs[:0] if phase.hit is None else phase.hit
        return _selected(phase.history, phase.jobs, metric)

    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        if not len(jobs := self._jobs(phase, metric)):
            no_hit = metric.scope == "touched"
            return Estimate(
                None, note="no fault hit a request with a job's id" if no_hit else "there were no jobs to measure"
            )
        return self._estimate(jobs, metric, confidence, threshold, phase.history.first_rules)

    def holds_in(self, windows: Windows, check: Condition, threshold: float) -> tuple[Flags, Flags]:
        jobs, starts = _selected(windows.history, windows.jobs, check.metric), windows.starts
        if not len(jobs):
            return np.zeros(len(starts), np.bool_), np.ones(len(starts), np.bool_)
        first = jobs.due.searchsorted(starts)
        # At a low rate, a window is extended to the next job.
        last = np.minimum(np.maximum(jobs.due.searchsorted(starts + windows.length), first + 1), len(jobs))
        sure, possible = self._holds_between(jobs, first, last, check, threshold)
        return sure & (last > first), possible | (last == first)

    @abstractmethod
    def _estimate(
        self, jobs: Jobs, metric: Metric, confidence: float | None, threshold: float | None, first_rules: bool
    ) -> Estimate:
        """With no `confidence`, only jobs that are pending or timed out widen the interval."""

    @abstractmethod
    def _holds_between(
        self, jobs: Jobs, first: Positions, last: Positions, check: Condition, threshold: float
    ) -> tuple[Flags, Flags]:
        """For each slice of the jobs, whether the check certainly held, and whether it may have."""


class _Rate(_OfJobs):
    @abstractmethod
    def _counted(self, jobs: Jobs) -> Flags:
        """The jobs whose share this is."""

    def _estimate(
        self, jobs: Jobs, metric: Metric, confidence: float | None, threshold: float | None, first_rules: bool
    ) -> Estimate:
        flags = self._counted(jobs)
        count, known, pending = len(jobs), int(np.count_nonzero(flags)), int(np.count_nonzero(jobs.undecided))
        value = known / (count - pending) if pending < count else None
        least, most, note = (
            known / count,
            (known + pending) / count,
            "some jobs had not finished yet" if pending else "",
        )
        if confidence is None:
            return Estimate(value, least, most, note, count)
        # Where every job went the same way, and none came near its deadline, latency says nothing about failures.
        use_latency = 0 < known < count or bounds.within_reach(jobs.latency, jobs.deadline)
        burst = not first_rules and bounds.may_be_a_burst(jobs.latency, jobs.deadline)
        size = bounds.effective_size(flags, jobs.latency if use_latency or burst else None, may_be_a_burst=burst)
        low, high = bounds.share_bounds(least, size, confidence)[0], bounds.share_bounds(most, size, confidence)[1]
        return Estimate(value, low, high, note, count, size, least)

    def _holds_between(
        self, jobs: Jobs, first: Positions, last: Positions, check: Condition, threshold: float
    ) -> tuple[Flags, Flags]:
        known, size = count_between(self._counted(jobs), first, last), np.maximum(last - first, 1)
        at_least, at_most = (
            OPERATORS[check.op](np.round(count / size, 9), round(threshold, 9))
            for count in (known, known + count_between(jobs.undecided, first, last))
        )
        return at_least & at_most, at_least | at_most


class SuccessRate(_Rate):
    def _counted(self, jobs: Jobs) -> Flags:
        return jobs.ok

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        jobs = self._jobs(phase, metric)
        return jobs[~jobs.ok & ~jobs.undecided]

    def _holds_between(
        self, jobs: Jobs, first: Positions, last: Positions, check: Condition, threshold: float
    ) -> tuple[Flags, Flags]:
        sure, possible = super()._holds_between(jobs, first, last, check, threshold)
        if check.holds(0.0, threshold):
            return sure, possible
        # A window that opens on the last failures of an outage would date the recovery too early.
        opener = np.minimum(first, len(jobs) - 1)
        return sure & jobs.ok[opener], possible & (jobs.ok[opener] | jobs.undecided[opener])


class TimeoutRate(_Rate):
    def _counted(self, jobs: Jobs) -> Flags:
        return jobs.timed_out

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        jobs = self._jobs(phase, metric)
        return jobs[jobs.timed_out]


class Latency(_OfJobs):
    """The percentile that the metric's description gives."""

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        jobs = self._jobs(phase, metric)
        return jobs[jobs.latency > threshold]

    def _estimate(
        self, jobs: Jobs, metric: Metric, confidence: float | None, threshold: float | None, first_rules: bool
    ) -> Estimate:
        quantile, confidence = quantile_of(metric), confidence if metric.kind.sampled else None
        found = percentile(jobs.latency, jobs.latency_at_most, quantile, confidence, threshold, first_rules)
        if np.count_nonzero(np.isfinite(jobs.latency_at_most)) < bounds.rank(quantile, len(jobs)):
            return replace(found, note="some jobs never finished, so the true value may be higher")
        return found

    def _holds_between(
        self, jobs: Jobs, first: Positions, last: Positions, check: Condition, threshold: float
    ) -> tuple[Flags, Flags]:
        size = last - first
        rank = np.maximum(np.ceil(quantile_of(check.metric) * size - 1e-9), 1)
        needed = rank if check.op in ("<", "<=") else size - rank + 1
        at_least, at_most = (
            count_between(OPERATORS[check.op](latency, threshold), first, last) >= needed
            for latency in (np.nan_to_num(jobs.latency), jobs.latency_at_most)
        )
        return at_least & at_most, at_least | at_most


class OldestJob(Latency):
    def _jobs(self, phase: Phase, metric: Metric) -> Jobs:
        """A fault often hits a job that started before the stage, so those jobs count too."""
        return super()._jobs(phase if phase.under_way is None else replace(phase, jobs=phase.under_way), metric)
