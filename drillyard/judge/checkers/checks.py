"""One `expect` check, decided and put into words."""

import math
from dataclasses import replace

from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.stats import bounds
from drillyard.judge.wording import amount, counted
from drillyard.records.result import CheckResult
from drillyard.spec.checks import Condition, parse_check

_AT_THRESHOLD = "the value is at the threshold"
"""Stored results are recognised by these words, so they must stay."""


def share_wanted(check: Condition, threshold: float) -> float:
    """A percentile is under its threshold if this share of the jobs is."""
    return check.metric.kind.quantile or threshold


def decide(
    stage: str, check: Condition, found: Estimate, threshold: float | None, confidence: float | None
) -> CheckResult:
    if threshold is None:
        note = f"the baseline has no {check.metric} to compare it with"
        return CheckResult(stage=stage, check=check.text, outcome="inconclusive", value=found.value, note=note)
    outcome = found.outcome(check, threshold)
    more_jobs, note = None, found.note if outcome == "inconclusive" else ""
    if outcome == "inconclusive" and not note and confidence and found.effective and found.share is not None:
        size = bounds.size_to_decide(found.share, share_wanted(check, threshold), confidence)
        if size is None or check.op == "==":
            note = f"{_AT_THRESHOLD}, so more jobs are unlikely to help; loosen the check or set `confidence: none`"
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
    """What a stage that ended early still proves about the full stage."""
    if check.metric.kind.sampled:
        return found
    return replace(found, low=found.low if check.metric.kind.only_grows else -math.inf, high=math.inf)


def describe(result: CheckResult) -> str:
    """A sentence for a check that did not pass."""
    check = parse_check(result.check)
    unit = check.metric.unit
    sample = f" across {counted(result.sampled_jobs, 'job')}" if result.sampled_jobs else ""
    measured = "" if result.value is None else f"{check.metric} was {amount(result.value, unit)}{sample}"
    if result.outcome == "fail":
        relative = check.baseline_factor is not None and result.threshold is not None
        limit = f" (a limit of {amount(result.threshold or 0, unit)})" if relative else ""
        note = f" ({result.note})" if result.note else ""
        measured = measured or f"{check.metric} had no exact value, but was certainly beyond the limit"
        return f"{measured} in stage {result.stage}{note}, which fails the check {check}{limit}"
    why = result.note
    if result.more_jobs:
        why = f"that could be chance; about {counted(result.more_jobs, 'more job')} would decide it"
    return f"{check} could not be decided in stage {result.stage}: {', but '.join(filter(None, [measured, why]))}"


def is_doubt_about(result: CheckResult, doubt: str) -> bool:
    """Whether `describe`, in this release or an earlier one, wrote this doubt for this undecided check."""
    opening = doubt.partition(f" in stage {result.stage}:")[0]
    return result.outcome == "inconclusive" and opening != doubt and opening.startswith(f"{result.check} ")


def lacks_data(result: CheckResult) -> bool:
    """Whether it is undecided because something was not seen, which more runs would not make up for."""
    return result.outcome == "inconclusive" and bool(result.note) and not result.note.startswith(_AT_THRESHOLD)
