"""One `expect` check, decided and put into words."""

import math
from dataclasses import replace

from drillyard.judge.checkers.statements import MOST_NAMED
from drillyard.judge.metrics import links
from drillyard.judge.metrics.estimates import QUANTILES, SHARES, Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.stats import bounds
from drillyard.judge.wording import amount, counted
from drillyard.records.result import CheckResult
from drillyard.spec.checks import Condition, parse_check


def is_sampled(check: Condition) -> bool:
    """Shares and percentiles are judged on bounds, and all else on the value itself."""
    return check.metric.statistic in (*SHARES, "p50", "p95", "p99")


def share_wanted(check: Condition, threshold: float) -> float:
    """A percentile is under its threshold if this share of the jobs is."""
    return QUANTILES.get(check.metric.statistic, threshold)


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
    if is_sampled(check):
        return found
    only_grows = check.metric.statistic in ("oldest_job", "max", "deadline_overruns")
    return replace(found, low=found.low if only_grows else -math.inf, high=math.inf)


def offenders(phase: Phase, check: Condition, threshold: float) -> list[str]:
    history, metric, jobs = phase.history, check.metric, phase.jobs
    if metric.statistic == "deadline_overruns":
        return history.ids(links.deadline_overruns(history, metric.name, jobs)[1][:MOST_NAMED])
    if metric.scope not in ("jobs", "tenant") or metric.statistic == "recovery_time":
        return []
    jobs = phase.jobs_for(metric)
    wrong = {"success_rate": ~jobs.ok & ~jobs.undecided, "timeout_rate": jobs.timed_out}
    return history.ids(jobs[wrong.get(metric.statistic, jobs.latency > threshold)][:MOST_NAMED])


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
