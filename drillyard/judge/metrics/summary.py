"""Every metric of one phase, as a result states them."""

from collections.abc import Callable, Iterator

import numpy as np

from drillyard.judge.metrics.phase import Phase
from drillyard.judge.metrics.registry import measure
from drillyard.judge.stats.columns import MISSING, Codes
from drillyard.records.result import Summary
from drillyard.spec.metrics import HEADLINE, METRICS, Metric, Scope

_MOST_NAMES = 50


def _distinct(phase: Phase, codes: Codes) -> list[str]:
    return sorted(phase.history.texts[code] for code in np.unique(codes) if code != MISSING)


NAMES_IN: dict[Scope, Callable[[Phase], list[str]]] = {
    "jobs": lambda phase: [""],
    "touched": lambda phase: [""] if phase.hit else [],
    "tenant": lambda phase: _distinct(phase, phase.history.log.variable(phase.jobs, "tenant")),
    "probe": lambda phase: sorted(phase.history.samples),
    "step": lambda phase: _distinct(phase, phase.own_steps.step) if phase.own_steps else [],
    "link": lambda phase: sorted(phase.history.traffic),
}
"""For each scope, the tenants, probes, steps or links that a phase has data for."""


def headline(phase: Phase, confidence: float | None) -> Summary:
    """Only the rates and percentiles of its jobs."""
    found = {str(metric): measure(phase, metric, confidence) for metric in HEADLINE}
    intervals = {name: estimate.interval for name, estimate in found.items() if confidence and phase.jobs}
    values = {name: estimate.value for name, estimate in found.items()}
    return Summary.model_validate(values | {"jobs": len(phase.jobs), "intervals": intervals})


def summary(phase: Phase, confidence: float | None, *, skip_costly: bool = False) -> Summary:
    others = [metric for metric in _without_own_field(phase) if not (skip_costly and metric.kind.costly)]
    values = {str(metric): measure(phase, metric).value for metric in others}
    metrics = {name: value for name, value in values.items() if value is not None}
    return headline(phase, confidence).model_copy(update={"metrics": metrics})


def _without_own_field(phase: Phase) -> Iterator[Metric]:
    for scope, names_in in NAMES_IN.items():
        statistics = [kind.statistic for kind in METRICS.values() if kind.scope == scope and not kind.own_field]
        yield from (
            Metric(scope, name, statistic) for name in names_in(phase)[:_MOST_NAMES] for statistic in statistics
        )
