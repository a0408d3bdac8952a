"""One description of each metric that a check can name. `drillyard.judge.metrics.registry` says how each is measured.

Other code asks the description what it needs to know, and never compares a metric's name.
"""

from dataclasses import dataclass, replace
from typing import Literal

Scope = Literal["jobs", "touched", "tenant", "probe", "step", "link"]
"""What a metric is measured on. `touched` is the jobs that a fault hit."""
UNNAMED_SCOPES = ("jobs", "touched")
"""In any other scope, a check also names which one it means: `probe.NAME.max`."""
Unit = Literal["share", "seconds", "number", "dollars"]


@dataclass(frozen=True)
class MetricKind:
    scope: Scope
    statistic: str
    unit: Unit
    live: bool = True
    """It can be measured while the drill runs, so `steady_state` and `stop_when` may use it."""
    needs_load: bool = True
    """It has no value in a drill with `load: none`."""
    needs_effects: bool = False
    needs_answer: bool = False
    shows_recovery: bool = False
    """In `steady_state`, it is also used to tell when the system recovered."""
    after_stage: bool = False
    """It is measured after a stage's faults are removed, so the baseline has no value for it."""
    of_job_outcomes: bool = False
    """It is computed from how and when each job ended."""
    sampled: bool = False
    """In `expect`, it is judged on confidence bounds and not on the value alone."""
    quantile: float | None = None
    """For a percentile, the share of durations that lie at or under it."""
    higher_is_better: bool = False
    only_grows: bool = False
    """Its value over part of a stage is a lower bound on its value over the full stage."""
    own_field: bool = False
    """A result holds it in a field of this name, and not under `metrics`."""
    costly: bool = False
    """It takes too long to compute for each refresh of the progress display."""


def _of_jobs(statistic: str, unit: Unit) -> MetricKind:
    return MetricKind("jobs", statistic, unit, shows_recovery=True, of_job_outcomes=True)


_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
_OF_JOBS = (
    replace(_of_jobs("success_rate", "share"), sampled=True, own_field=True, higher_is_better=True),
    replace(_of_jobs("timeout_rate", "share"), sampled=True, own_field=True),
    *(
        replace(_of_jobs(name, "seconds"), sampled=True, own_field=True, quantile=quantile)
        for name, quantile in _PERCENTILES.items()
    ),
    replace(_of_jobs("oldest_job", "seconds"), quantile=1.0, only_grows=True),
)
_KINDS = (
    *_OF_JOBS,
    MetricKind("jobs", "recovery_time", "seconds", live=False, needs_load=False, after_stage=True, own_field=True),
    MetricKind("jobs", "correct_rate", "share", live=False, needs_answer=True, sampled=True, higher_is_better=True),
    MetricKind("jobs", "unacknowledged", "number", live=False, needs_effects=True, only_grows=True, costly=True),
    MetricKind("jobs", "model_calls_per_job", "number", live=False, costly=True),
    MetricKind("jobs", "tool_calls_per_job", "number", live=False, costly=True),
    MetricKind("jobs", "tokens_per_job", "number", live=False, costly=True),
    MetricKind("jobs", "cost_per_job", "dollars", live=False, costly=True),
    *(replace(kind, scope="touched", own_field=False, live=False, shows_recovery=False) for kind in _OF_JOBS),
    *(replace(kind, scope="tenant", own_field=False) for kind in _OF_JOBS),
    MetricKind("probe", "max", "number", needs_load=False, shows_recovery=True, only_grows=True),
    MetricKind("probe", "min", "number", needs_load=False, shows_recovery=True),
    MetricKind("probe", "mean", "number", needs_load=False, shows_recovery=True),
    MetricKind("probe", "last", "number", needs_load=False, shows_recovery=True),
    MetricKind("probe", "delta", "number", needs_load=False, shows_recovery=True),
    *(
        MetricKind("step", name, "seconds", live=False, sampled=True, quantile=quantile)
        for name, quantile in _PERCENTILES.items()
    ),
    MetricKind("link", "requests_per_job", "number", costly=True),
    MetricKind("link", "deadline_overruns", "number", costly=True, only_grows=True),
)
METRICS: dict[tuple[str, str], MetricKind] = {(kind.scope, kind.statistic): kind for kind in _KINDS}


@dataclass(frozen=True)
class Metric:
    """A metric as a check names it."""

    scope: Scope
    name: str
    """The tenant, probe, step or link. Empty for a metric of all jobs."""
    statistic: str

    @property
    def kind(self) -> MetricKind:
        return METRICS[self.scope, self.statistic]

    @property
    def unit(self) -> Unit:
        return self.kind.unit

    @property
    def tenant(self) -> str | None:
        """The tenant whose jobs it is limited to, if any."""
        return self.name if self.scope == "tenant" else None

    def __str__(self) -> str:
        if self.scope in UNNAMED_SCOPES:
            return self.statistic if self.scope == "jobs" else f"{self.scope}.{self.statistic}"
        return f"{self.scope}.{self.name}.{self.statistic}"


HEADLINE = tuple(Metric(kind.scope, "", kind.statistic) for kind in _KINDS if kind.own_field and kind.sampled)
"""The metrics that every phase of a result states with their confidence intervals."""
