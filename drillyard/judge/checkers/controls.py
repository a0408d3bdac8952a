"""Decides a check against the stage's control group, allowing for chance in both groups."""

import math
from dataclasses import replace

from scipy import special

from drillyard.judge.checkers import checks
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.metrics.registry import measure
from drillyard.records.result import CheckResult
from drillyard.spec.checks import Condition


def decide(stage: str, phase: Phase, condition: Condition, confidence: float | None) -> CheckResult:
    control = replace(phase, jobs=phase.jobs[:0] if phase.control is None else phase.control, under_way=None)
    each = confidence and _for_each_group(confidence, len(phase.jobs), len(control.jobs))
    found, reference = measure(phase, condition.metric, each), measure(control, condition.metric, each)
    if (threshold := condition.threshold(reference.value)) is None:
        note = f"the control group has no {condition.metric} to compare it with"
        return CheckResult(stage=stage, check=condition.text, outcome="inconclusive", value=found.value, note=note)
    limits = (condition.threshold(bound) or 0.0 for bound in (reference.low, reference.high))
    outcomes = {found.outcome(condition, limit) for limit in limits}
    outcome = outcomes.pop() if len(outcomes) == 1 else "inconclusive"
    note = found.note or reference.note or "the difference between the groups could be chance; send more jobs"
    # With no `share`, repeats require every run to pass, and do not pool jobs as if the limit were exact.
    settled = {"outcome": outcome, "note": note if outcome == "inconclusive" else "", "more_jobs": None, "share": None}
    return checks.decide(stage, condition, found, threshold, None).model_copy(update=settled)


def _for_each_group(confidence: float, one: int, other: int) -> float:
    """The confidence at which two intervals just touch when their difference is significant at `confidence`."""
    first, second = 1 / math.sqrt(one or 1), 1 / math.sqrt(other or 1)
    return float(special.ndtr(special.ndtri(confidence) * math.hypot(first, second) / (first + second)))
