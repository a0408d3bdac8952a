"""Any metric, over one phase of a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Samples
from drillyard.judge.history.stories import Steps
from drillyard.judge.metrics import estimates, links
from drillyard.judge.metrics.estimates import QUANTILES, SHARES, Estimate
from drillyard.judge.stats.columns import MISSING
from drillyard.records.result import Summary
from drillyard.spec.checks import STATISTICS, Condition, Metric

_MOST_NAMES = 50


@dataclass(frozen=True)
class Phase:
    history: History
    start: float
    end: float
    jobs: Jobs
    steps: Steps | None = None
    under_way: Jobs | None = None
    """`jobs`, and those that were due earlier and still pending at the start."""

    def jobs_for(self, metric: Metric) -> Jobs:
        """A fault often strikes a job that is already under way, and `oldest_job` must not miss it."""
        jobs = self.under_way if metric.statistic == "oldest_job" and self.under_way is not None else self.jobs
        return self.history.of_tenant(jobs, metric.name) if metric.scope == "tenant" else jobs

    @staticmethod
    def of(history: History, start: float, end: float, steps: Steps | None = None) -> "Phase":
        """A job belongs to the phase in which it was due."""
        return Phase(history, start, end, history.log.between(start, end).counted(), steps)

    def measure(self, metric: Metric, confidence: float | None = None, threshold: float | None = None) -> Estimate:
        match metric.scope:
            case "jobs" if metric.statistic == "recovery_time":
                return Estimate(None, note="only a stage has a recovery time")
            case "jobs" | "tenant":
                return estimates.of_jobs(self.jobs_for(metric), metric.statistic, confidence, threshold)
            case "probe":
                samples = self.history.samples.get(metric.name) or Samples()
                return of_probe(samples, metric.statistic, self.start, self.end)
            case "step":
                return self._of_step(metric, confidence, threshold)
            case "link" if metric.statistic == "requests_per_job":
                return links.requests_per_job(self.history, metric.name, self.jobs, self.start, self.end)
            case "link":
                return links.deadline_overruns(self.history, metric.name, self.jobs)[0]

    @cached_property
    def _own_steps(self) -> Steps | None:
        if self.steps is None:
            return None
        steps = self.steps
        own = np.flatnonzero((self.jobs.positions(self.history.jobs.number) != MISSING)[steps.job])
        own = own[np.argsort(steps.job[own], kind="stable")]
        return Steps(steps.job[own], steps.step[own], steps.started[own], steps.ended[own])

    def _of_step(self, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        steps = self._own_steps
        if steps is None:
            return Estimate(None, note="the steps were not read")
        rows = steps.step == self.history.texts.code(metric.name)
        took = steps.ended[rows] - steps.started[rows]
        if np.isnan(took).all():
            return Estimate(None, note=f"no job finished step {metric.name}")
        # A step that never ended was under way at least until its job did.
        waited = np.nan_to_num(self.history.jobs.ended[steps.job[rows]] - steps.started[rows]).clip(0)
        at_least, at_most = np.where(np.isnan(took), waited, took), np.where(np.isnan(took), np.inf, took)
        return estimates.percentile(at_least, at_most, QUANTILES[metric.statistic], confidence, threshold)

    def summary(self, confidence: float | None, *, of_links: bool = True) -> Summary:
        found = {name: estimates.of_jobs(self.jobs, name, confidence) for name in (*SHARES, "p50", "p95", "p99")}
        metrics = [metric for metric in self._metrics() if of_links or metric.scope != "link"]
        values = {str(metric): self.measure(metric).value for metric in metrics}
        return Summary.model_validate(
            {name: estimate.value for name, estimate in found.items()}
            | {
                "jobs": len(self.jobs),
                "intervals": {name: estimate.interval for name, estimate in found.items() if confidence and self.jobs},
                "metrics": {name: value for name, value in values.items() if value is not None},
            }
        )

    def _metrics(self) -> list[Metric]:
        history = self.history
        tenants = np.unique(history.log.variable(self.jobs, "tenant"))
        steps = np.unique(self._own_steps.step).tolist() if self._own_steps else []
        named = {
            "tenant": sorted(history.texts[code] for code in tenants if code != MISSING),
            "probe": sorted(history.samples),
            "step": sorted(history.texts[code] for code in steps if code != MISSING),
            "link": sorted(history.traffic),
        }
        return [Metric("jobs", "", "oldest_job")] + [
            Metric(scope, name, statistic)
            for scope, statistics in STATISTICS.items()
            for name in named.get(scope, [])[:_MOST_NAMES]
            for statistic in statistics
        ]


def of_probe(samples: Samples, statistic: str, start: float, end: float) -> Estimate:
    first, last = samples.at.searchsorted(start), samples.at.searchsorted(end, "right")
    values = samples.value[first:last]
    read = values[~np.isnan(values)]
    unread = f"the probe could not be read{': ' if samples.error else ''}{samples.error}"
    if not len(read):
        return Estimate(None, note=unread if len(values) else "the probe has no sample in this phase")
    # A counter's rise is taken from the sample before the phase, so that no rise falls between two phases.
    origin = samples.value[first - 1] if first and not np.isnan(samples.value[first - 1]) else read[0]
    value = float({"max": read.max(), "mean": read.mean(), "last": read[-1], "delta": read[-1] - origin}[statistic])
    if len(read) == len(values) or (statistic in ("last", "delta") and not np.isnan(values[-1])):
        return Estimate.exactly(value)
    return Estimate(value, value if statistic == "max" else -np.inf, note=unread)


def baseline_phase(history: History, steps: Steps | None = None) -> Phase | None:
    return Phase.of(history, *history.baseline_span, steps) if history.baseline_span else None


def threshold_of(check: Condition, baseline: Phase | None) -> float | None:
    """`baseline` in a check is the value that was measured in this run's baseline."""
    relative = check.baseline_factor is not None
    return check.threshold(baseline.measure(check.metric).value if relative and baseline else None)


def watchable(history: History, checks: list[Condition]) -> list[Condition]:
    """Those that can be judged while the drill runs. Steps are read only at its end."""
    scopes = ("jobs", "tenant", "probe", "link") if history.load else ("probe",)
    return [check for check in checks if check.metric.scope in scopes and check.metric.statistic != "recovery_time"]
