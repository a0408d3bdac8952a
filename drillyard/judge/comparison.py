"""Two runs side by side. A change counts only if chance does not explain it."""

from typing import Literal

from drillyard.judge.stats import bounds
from drillyard.judge.wording import amount
from drillyard.records.result import Finding, Interval, Result, StageResult, Summary
from drillyard.spec.drill import WATCH
from drillyard.spec.metrics import HEADLINE, Metric, Unit
from drillyard.spec.model import Model

# Bounds cover chance within a run. Latency also drifts from one run to the next, which they cannot see.
_LEAST_RATIO = 1.2
_LEAST_SECONDS = 0.01


class Change(Model):
    drill: str
    stage: str
    """`baseline`, or a stage's name."""
    metric: str
    unit: Unit
    before: float | None
    after: float | None
    before_interval: Interval | None = None
    after_interval: Interval | None = None
    direction: Literal["better", "worse", "unclear"] = "unclear"


class Comparison(Model):
    before: str
    after: str
    changes: list[Change]
    regressions: list[Finding]
    mended: list[Finding]
    """Findings of the first run that the second shows to be gone."""
    not_comparable: list[str]


def compare(before: Result, after: Result) -> Comparison:
    if all(any(run.drill == WATCH for run in result.runs) for result in (before, after)):
        return _of_cases(before, after)
    if before.kind == after.kind and before.kind in ("suite", "exploration"):
        return _of_members(before, after)
    phases: list[tuple[str, Summary, Summary]] = []
    if before.baseline and after.baseline:
        phases.append(("baseline", before.baseline, after.baseline))
    phases += [(old.name, old, new) for old in before.stages for new in after.stages if old.name == new.name]
    changes = [change for name, old, new in phases for change in _changes(after.drill, name, old, new)]
    known, remaining = {it.identity for it in before.findings}, {it.identity for it in after.findings}
    regressions = [_as_new(finding, before) for finding in after.findings if finding.identity not in known]
    regressions += [_regression(change) for change in changes if _is_regression(change, changes)]
    return Comparison(
        before=before.run_id,
        after=after.run_id,
        changes=changes,
        regressions=regressions,
        mended=[it for it in before.findings if it.identity not in remaining and _disproved(it, after)],
        not_comparable=_differences(before, after),
    )


def _is_regression(change: Change, changes: list[Change]) -> bool:
    """A slower baseline is no regression, as the machine may have been busier. Nor is a stage slowed as much."""
    if change.direction != "worse" or change.unit != "seconds":
        return change.direction == "worse"
    baseline = next((it for it in changes if (it.stage, it.metric) == ("baseline", change.metric)), None)
    if not (baseline and baseline.before and baseline.after and change.before and change.after):
        return True
    expected = change.before + max(baseline.after - baseline.before, 0)
    if baseline.direction == "worse":
        expected = max(expected, change.before * baseline.after / baseline.before)
    return change is not baseline and change.after >= max(expected * _LEAST_RATIO, expected + _LEAST_SECONDS)


def _of_cases(before: Result, after: Result) -> Comparison:
    """Two explorations choose different drills, so only their findings and cases can be compared."""
    known = {it.identity for it in before.findings}
    held_before, held = ({it.case for it in run.coverage if it.outcome == "held"} for run in (before, after))
    return Comparison(
        before=before.run_id,
        after=after.run_id,
        changes=[],
        regressions=[
            _as_new(it, before) for it in after.findings if it.identity not in known or it.stage in held_before
        ],
        mended=[it for it in before.findings if it.stage in held],
        not_comparable=[f"the targets differ: {before.target} and {after.target}"] * (before.target != after.target),
    )


def _as_new(finding: Finding, before: Result) -> Finding:
    return finding.model_copy(update={"kind": "regression", "text": f"new since run {before.run_id}: {finding.text}"})


def _of_members(before: Result, after: Result) -> Comparison:
    old, new = ({run.drill: run for run in result.runs} for result in (before, after))
    pairs = {name: compare(old[name], new[name]) for name in new if name in old}

    def titled(name: str, findings: list[Finding]) -> list[Finding]:
        return [finding.model_copy(update={"text": f"{name}: {finding.text}"}) for finding in findings]

    return Comparison(
        before=before.run_id,
        after=after.run_id,
        changes=[change for pair in pairs.values() for change in pair.changes],
        regressions=[finding for name, pair in pairs.items() for finding in titled(name, pair.regressions)],
        mended=[finding for name, pair in pairs.items() for finding in titled(name, pair.mended)],
        not_comparable=[f"drill {name} is in only one of the two runs" for name in sorted(old.keys() ^ new.keys())]
        + [f"{name}: {text}" for name, pair in pairs.items() for text in pair.not_comparable],
    )


def _disproved(finding: Finding, after: Result) -> bool:
    if finding.kind == "check":
        return any((it.stage, it.check, it.outcome) == (finding.stage, finding.subject, "pass") for it in after.checks)
    return after.verdict in ("pass", "fail") and after.status == "finished" and not after.doubts


def _changes(drill: str, stage: str, old: Summary, new: Summary) -> list[Change]:
    changes = []
    for metric in HEADLINE:
        first, second = getattr(old, str(metric)), getattr(new, str(metric))
        if first is None and second is None:
            continue
        was, now = _interval(old, metric), _interval(new, metric)
        rose, fell = _above(now, was), _above(was, now)
        if (rose or fell) and metric.unit == "seconds":
            less, more = sorted((first, second))
            if more < less * _LEAST_RATIO or more - less < _LEAST_SECONDS:
                rose = fell = False
        changes.append(
            Change(
                drill=drill,
                stage=stage,
                metric=str(metric),
                unit=metric.unit,
                before=first,
                after=second,
                before_interval=was,
                after_interval=now,
                direction="unclear" if rose == fell else "better" if rose == metric.kind.higher_is_better else "worse",
            )
        )
    if isinstance(old, StageResult) and isinstance(new, StageResult):
        # A single observation has no interval, so it is shown and not judged.
        first, second = old.recovery_time, new.recovery_time
        changes.append(
            Change(drill=drill, stage=stage, metric="recovery_time", unit="seconds", before=first, after=second)
        )
    return changes


def _interval(summary: Summary, metric: Metric) -> Interval | None:
    share = getattr(summary, str(metric))
    if str(metric) not in summary.intervals and metric.unit == "share" and share is not None:
        return bounds.share_bounds(share, summary.jobs, 0.95)
    return summary.intervals.get(str(metric))


def _above(one: Interval | None, other: Interval | None) -> bool:
    return bool(one and other and one[0] is not None and other[1] is not None and one[0] > other[1])


def _regression(change: Change) -> Finding:
    first, second = (amount(value or 0.0, change.unit) for value in (change.before, change.after))
    where = "the baseline" if change.stage == "baseline" else f"stage {change.stage}"
    text = f"{change.metric} in {where} got worse: it went from {first} to {second}"
    return Finding(kind="regression", text=text, subject=change.metric, stage=change.stage)


def _differences(before: Result, after: Result) -> list[str]:
    differences = [
        f"run {result.run_id} {'is still running' if result.status == 'running' else 'ended before any stage ran'}"
        for result in (before, after)
        if result.status == "running" or not (result.runs or any(stage.attempts for stage in result.stages))
    ]
    old, new = ({"drill": it.drill, "kind of run": it.kind, "target": it.target} | it.setup for it in (before, after))
    differences += [
        f'{key} differs: the first run has "{old.get(key, "none")}", and the second has "{new.get(key, "none")}"'
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    return differences + [
        f"a fault hit nothing, or was cut short, in stage {stage.name} of run {result.run_id}, "
        "so that run did not test it"
        for result in (before, after)
        for stage in result.stages
        if stage.attempts and not all(fault.hits > fault.cut_short for fault in stage.faults)
    ]
