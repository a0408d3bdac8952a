"""The implementation of each metric that `drillyard.spec.metrics` describes."""

from dataclasses import replace

from drillyard.judge.metrics import jobs, links, models, probes
from drillyard.judge.metrics.answers import CorrectRate
from drillyard.judge.metrics.base import Meter, WindowMeter
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.metrics.recovery_time import RecoveryTime
from drillyard.judge.metrics.steps import StepDuration
from drillyard.judge.metrics.unacknowledged import Unacknowledged
from drillyard.spec.checks import Condition
from drillyard.spec.metrics import Metric

_OF_JOBS = {
    "success_rate": jobs.SuccessRate(),
    "timeout_rate": jobs.TimeoutRate(),
    "p50": jobs.Latency(),
    "p95": jobs.Latency(),
    "p99": jobs.Latency(),
    "oldest_job": jobs.OldestJob(),
}
METERS: dict[tuple[str, str], Meter] = {
    **{(scope, statistic): meter for scope in ("jobs", "touched", "tenant") for statistic, meter in _OF_JOBS.items()},
    ("jobs", "recovery_time"): RecoveryTime(),
    ("jobs", "correct_rate"): CorrectRate(),
    ("jobs", "unacknowledged"): Unacknowledged(),
    ("jobs", "model_calls_per_job"): models.PerJob(models.model_calls),
    ("jobs", "tool_calls_per_job"): models.PerJob(models.tool_calls, of_tools=True),
    ("jobs", "tokens_per_job"): models.PerJob(models.tokens),
    ("jobs", "cost_per_job"): models.PerJob(models.dollars),
    ("probe", "max"): probes.Max(),
    ("probe", "min"): probes.Min(),
    ("probe", "mean"): probes.Mean(),
    ("probe", "last"): probes.Last(),
    ("probe", "delta"): probes.Delta(),
    ("step", "p50"): StepDuration(),
    ("step", "p95"): StepDuration(),
    ("step", "p99"): StepDuration(),
    ("link", "requests_per_job"): links.RequestsPerJob(),
    ("link", "deadline_overruns"): links.DeadlineOverruns(),
}


def meter(metric: Metric) -> Meter:
    return METERS[metric.scope, metric.statistic]


def window_meter(metric: Metric) -> WindowMeter:
    found = meter(metric)
    assert isinstance(found, WindowMeter), f"{metric} is described as showing recovery, and has no `holds_in`"
    return found


def measure(phase: Phase, metric: Metric, confidence: float | None = None, threshold: float | None = None) -> Estimate:
    return meter(metric).measure(phase, metric, confidence, threshold)


def threshold_of(check: Condition, baseline: Phase | None) -> float | None:
    """`baseline` in a check is the value that was measured in this run's baseline."""
    relative = check.baseline_factor is not None
    # No fault hits a job of the baseline, so `touched` is compared with all of them.
    metric = replace(check.metric, scope="jobs") if check.metric.scope == "touched" else check.metric
    return check.threshold(measure(baseline, metric).value if relative and baseline else None)
