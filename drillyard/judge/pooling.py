"""The checks and figures of one drill's repeated runs, taken together."""

import math
import statistics
from collections.abc import Sequence

from scipy import special

from drillyard.judge.checkers import checks
from drillyard.judge.checkers.statements import worst
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.stats import bounds
from drillyard.judge.wording import amount
from drillyard.records.result import CheckResult, FaultResult, Interval, OtherRow, Result, StageResult, Summary, Touched
from drillyard.spec.checks import parse_check
from drillyard.spec.metrics import HEADLINE


def _spread(values: Sequence[float], confidence: float, *, is_share: bool) -> Estimate:
    """Student's one-sided bounds on the mean of the runs."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean)
    reach = float(special.stdtrit(len(values) - 1, confidence)) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(
        mean, max(mean - reach, 0.0) if is_share else mean - reach, min(mean + reach, 1.0) if is_share else mean + reach
    )


def across(runs: list[CheckResult], confidence: float | None) -> CheckResult:
    check = parse_check(runs[0].check)
    worst_outcome = worst(*(run.outcome for run in runs))
    example = next(run for run in runs if run.outcome == worst_outcome)
    pairs = [(run.value, run.threshold) for run in runs if run.value is not None and run.threshold is not None]
    if len(pairs) < max(len(runs), 2):
        return example
    values, threshold = [value for value, _ in pairs], statistics.fmean(limit for _, limit in pairs)
    span = (
        f"the {len(runs)} runs gave {amount(min(values), check.metric.unit)} to "
        f"{amount(max(values), check.metric.unit)}"
    )
    samples = [(run.share, run.effective_jobs) for run in runs if run.share is not None and run.effective_jobs]
    data_missing = any(map(checks.lacks_data, runs))
    if confidence is None or len(samples) < len(runs) or worst_outcome == "fail" or data_missing:
        return example.model_copy(update={"note": "; ".join(filter(None, [example.note, span]))})

    # Each run has its own threshold, if that is relative to its baseline.
    moved = [value - limit + threshold for value, limit in pairs]
    spread = _spread(moved, confidence, is_share=check.metric.unit == "share")
    outcome = spread.outcome(check, threshold)
    # Runs that agree exactly have no spread, however few their jobs. Their jobs together must suffice as well.
    shares, sizes = zip(*samples, strict=True)
    # Every run weighs the same. One that met a burst has the fewest effective jobs, and the most to tell.
    share, size = statistics.fmean(shares), len(runs) * statistics.harmonic_mean(sizes)
    if worst_outcome != "pass":
        size = min(size, bounds.size_by_spread(shares, confidence))
    wanted = checks.share_wanted(check, threshold)
    low, high = bounds.share_bounds(share, size, confidence)
    note, interval = (
        f"{span}, which varies too much to decide; raise --repeat" if outcome == "inconclusive" else span,
        spread,
    )
    if check.metric.unit == "share":
        interval = Estimate(share, min(low, spread.low), max(high, spread.high))
    if outcome != "inconclusive" and worst_outcome != "pass":
        above = (outcome == "pass") == (check.op.startswith(">") == (check.metric.unit == "share"))
        if check.op == "==" or not (low >= wanted if above else high < wanted):
            outcome, note = (
                "inconclusive",
                f"together the runs have too few jobs to rule out chance ({span}); raise --repeat",
            )
    return CheckResult(
        stage=example.stage,
        check=example.check,
        outcome=outcome,
        value=spread.value,
        threshold=threshold,
        interval=interval.interval,
        sampled_jobs=sum(run.sampled_jobs or 0 for run in runs),
        effective_jobs=size,
        share=share,
        note=note,
    )


def summary(runs: Sequence[Summary], confidence: float | None) -> Summary:
    """Means over the runs. An interval covers their spread, and is never narrower than their jobs allow."""
    figures: dict[str, float] = {}
    intervals: dict[str, Interval] = {}
    for metric in HEADLINE:
        name, is_share = str(metric), metric.unit == "share"
        if values := [value for run in runs if (value := getattr(run, name)) is not None]:
            figures[name] = mean = statistics.fmean(values)
            if confidence and len(values) > 1:
                spread = _spread(values, confidence, is_share=is_share)
                jobs = sum(run.jobs for run in runs)
                low, high = bounds.share_bounds(mean, jobs, confidence) if is_share else (mean, mean)
                intervals[name] = (max(min(low, spread.low), 0.0), max(high, spread.high))
    names = [name for name in runs[0].metrics if all(name in run.metrics for run in runs)]
    metrics = {name: statistics.fmean(run.metrics[name] for run in runs) for name in names}
    return Summary.model_validate(
        figures | {"jobs": sum(run.jobs for run in runs), "intervals": intervals, "metrics": metrics}
    )


def stage(runs: Sequence[StageResult], confidence: float | None) -> StageResult:
    times = [run.recovery_time for run in runs if run.recovery_time is not None]
    return StageResult(
        name=runs[0].name,
        attempts=max(run.attempts for run in runs),
        faults=[
            FaultResult(
                kind=faults[0].kind,
                on=faults[0].on,
                hits=sum(fault.hits for fault in faults),
                cut_short=sum(fault.cut_short for fault in faults),
            )
            for faults in zip(*(run.faults for run in runs), strict=True)
        ],
        recovery_time=statistics.fmean(times) if len(times) == len(runs) else None,
        touched=_touched([run.touched for run in runs if run.touched]),
        **dict(summary(runs, confidence)),
    )


def _touched(runs: Sequence[Touched]) -> Touched | None:
    jobs, succeeded = sum(run.jobs for run in runs), sum(run.jobs * (run.success_rate or 0) for run in runs)
    return Touched(jobs=jobs, success_rate=succeeded / jobs if jobs else None) if runs else None


def other_rows(runs: Sequence[Result], confidence: float | None) -> list[OtherRow]:
    same: dict[tuple[str, int | None], list[OtherRow]] = {}
    for row in (row for run in runs for row in run.other_rows):
        same.setdefault((row.name, row.follows), []).append(row)
    return [
        OtherRow(name=name, follows=follows, **dict(summary(rows, confidence)))
        for (name, follows), rows in same.items()
    ]
