"""One `expect` check, decided and put into words."""

import math
from dataclasses import replace

from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.stats import bounds
from drillyard.judge.wording import amount, counted
from drillyard.records.result import CheckResult
from drillyard.spec.checks import Condition, parse_check


def share_wanted(check: Condition, threshold: float) -> float:
    """A percentile is under its threshold if this share of the jobs is."""
    return check.metric.kind.quantile or threshold


def decide(
    stage: str, check: Condition, found: Estimate, threshold: float | None, confidence: float | None
) -> CheckResult:
    if threshold is None:
        note = f"the baseline has no {check.metric}"
        return CheckResult(stage=stage, check=check.text, outcome="inconclusive", value=found.value, note=note)
    outcome = found.outcome(check, threshold)
    more_jobs, note = None, found.note if outcome == "inconclusive" else ""
    if outcome == "inconclusive" and not note and confidence and found.effective and found.share is not None:
        size = bounds.size_to_decide(found.share, share_wanted(check, threshold), confidence)
        if size is None or check.op == "==":
            note = (
                "the value is at the threshold, where no number of jobs decides it; loosen it or set confidence: none"
            )
        else:
            more_jobs = max(math.ceil(size * found.count / found.effective) - found.count, 1)
    return CheckResult(
        stage=stage,
        check=check.text,
        outcome=outcome,
        value=found.value,
        threshold=threshold,
        interval=found.interval if found.value is not None and found.low != found.high else None,
        more_jobs=more_jobs,
        sampled_jobs=found.count if found.effective else None,
        effective_jobs=found.effective,
        share=found.share,
        note=note,
    )


def of_part(found: Estimate, check: Condition) -> Estimate:
    """What a stage that was cut short still proves of the whole stage."""
    if check.metric.kind.sampled:
        return found
    return replace(found, low=found.low if check.metric.kind.only_grows else -math.inf, high=math.inf)


def describe(result: CheckResult) -> str:
    """A sentence for a check that did not pass."""
    check = parse_check(result.check)
    unit = check.metric.unit
    measured = "" if result.value is None else f"{check.metric} was {amount(result.value, unit)}"
    if result.outcome == "fail":
        relative = check.baseline_factor is not None and result.threshold is not None
        limit = f", which comes to {amount(result.threshold or 0, unit)}" if relative else ""
        note = f" ({result.note})" if result.note else ""
        return f"{measured or result.note} in stage {result.stage}, against {check}{limit}{note if measured else ''}"
    why = f"it needs about {counted(result.more_jobs, 'more job')}" if result.more_jobs else result.note
    return f"{check} is not decided in stage {result.stage}: {', and '.join(filter(None, [measured, why]))}"
