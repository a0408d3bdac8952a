"""Whether each `expect` check held in each stage."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drillyard.judge.checkers import checks, cohorts, controls
from drillyard.judge.checkers.analysis import Analysis, InjectedAttempt, StageAnalysis
from drillyard.judge.checkers.statements import (
    MOST_NAMED,
    Doubt,
    Statement,
)
from drillyard.judge.history.drift import clearly_slower
from drillyard.judge.metrics.registry import measure, meter, threshold_of
from drillyard.judge.stats.columns import MISSING
from drillyard.judge.wording import cut_short, seconds
from drillyard.records.result import CheckResult, Finding
from drillyard.spec.checks import Condition

_USUAL_CONFIDENCE = 0.95


def check(run: Analysis) -> Iterator[Statement]:
    for stage in run.stages:
        expected = {each.text: each for each in (*run.history.drill.expect, *stage.planned.expect)}
        for condition in expected.values():
            yield from _over_attempts(run, stage, condition)


def _over_attempts(run: Analysis, stage: StageAnalysis, condition: Condition) -> Iterator[Statement]:
    """A failure in any attempt counts. Only the last attempt can pass."""
    name, metric, threshold = stage.planned.name, condition.metric, threshold_of(condition, run.baseline)
    if not stage.injected:
        yield CheckResult(stage=name, check=condition.text, outcome="inconclusive", note="the stage never ran")
        return
    results = [(it, _decide(name, it, condition, threshold, run.confidence)) for it in stage.injected]
    injected, result = next((pair for pair in reversed(results) if pair[1].outcome == "fail"), results[-1])
    if injected is not stage.last:
        result = result.model_copy(update={"note": f"in attempt {injected.attempt.number}"})
    elif result.outcome == "pass" and not run.history.first_rules:
        if not injected.tested:
            # The stage already has a doubt that says why.
            yield result.model_copy(update={"outcome": "inconclusive", "note": "a fault of this stage was not tested"})
            return
        result = _unless_the_baseline_was_cold(run, injected, condition, result)
    yield result
    if result.outcome == "fail":
        jobs = run.history.ids(meter(metric).offenders(injected.phase, metric, result.threshold or 0.0)[:MOST_NAMED])
        yield Finding(kind="check", text=checks.describe(result), subject=condition.text, stage=name, jobs=jobs)
    elif result.outcome == "inconclusive":
        yield Doubt(checks.describe(result), stage.index)


def _unless_the_baseline_was_cold(
    run: Analysis, injected: InjectedAttempt, condition: Condition, result: CheckResult
) -> CheckResult:
    """A check must not pass only because the system was slower in the baseline than it was after the faults."""
    history, baseline = run.history, run.baseline
    if not (baseline and condition.baseline_factor and condition.metric.kind.quantile) or condition.against_control:
        return result
    later = history.jobs[(run.touched_by == MISSING) & (history.jobs.due >= injected.phase.end)].counted()
    later = later[~later.undecided]
    if not clearly_slower(baseline.jobs.latency, later.latency):
        return result
    warm = threshold_of(condition, replace(baseline, jobs=later))
    if warm is None or result.value is None or condition.holds(result.value, warm):
        return result
    cold, usual = (seconds(float(np.median(jobs.latency))) for jobs in (baseline.jobs, later))
    note = f"jobs took {cold} in the baseline and only {usual} after the stage; add a `warmup` to the drill"
    return result.model_copy(update={"outcome": "inconclusive", "note": note})


def _decide(
    stage: str, injected: InjectedAttempt, condition: Condition, threshold: float | None, confidence: float | None
) -> CheckResult:
    attempt, metric = injected.attempt, condition.metric
    if condition.against_control:
        result = controls.decide(stage, injected.phase, condition, confidence)
        note = cut_short(attempt.lifted.why) if attempt.lifted else "the stage has not ended"
        return result if attempt.completed else result.model_copy(update={"outcome": "inconclusive", "note": note})
    if attempt.completed or metric.kind.after_stage:
        found = measure(injected.phase, metric, confidence, threshold)
        result = checks.decide(stage, condition, found, threshold, confidence)
        return cohorts.reconsider(injected.phase, condition, result, confidence)
    # Part of a stage is only a sample of it, even in a drill that has `confidence: none`.
    found = checks.of_part(measure(injected.phase, metric, confidence or _USUAL_CONFIDENCE, threshold), condition)
    result = checks.decide(stage, condition, found, threshold, None)
    if cohorts.reconsider(injected.phase, condition, result, _USUAL_CONFIDENCE).outcome == result.outcome == "fail":
        return result
    note = cut_short(attempt.lifted.why) if attempt.lifted else "the stage has not ended"
    return result.model_copy(update={"outcome": "inconclusive", "note": note, "effective_jobs": None})
