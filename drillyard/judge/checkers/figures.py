"""The rows of a result. Every job that was sent is in exactly one. A stage's row is that of its last attempt."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drillyard.judge.checkers.analysis import Analysis, StageAnalysis
from drillyard.judge.checkers.statements import BaselineFigures, JobsSent, Statement
from drillyard.judge.history.jobs import ORPHAN, UNSENT
from drillyard.judge.metrics.phase import Phase, signs_of_recovery
from drillyard.judge.metrics.summary import headline, summary
from drillyard.judge.stats.columns import MISSING, Flags
from drillyard.records.result import FaultResult, OtherRow, StageResult, Touched


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    left = history.jobs.outcome != UNSENT
    if baseline := run.baseline:
        if not history.first_rules:
            untouched = run.touched_by[history.jobs.positions(baseline.jobs.number)] == MISSING
            baseline = replace(baseline, jobs=baseline.jobs[untouched])
        yield BaselineFigures(summary(baseline, run.confidence))
    yield from (_stage(run, stage) for stage in run.stages)
    if history.first_rules:
        return
    yield JobsSent(int(left.sum()))
    for phase in filter(None, [baseline, *(stage.last.phase for stage in run.stages if stage.last)]):
        left[history.jobs.positions(phase.jobs.number)] = False
    yield from _other_rows(run, left)


def _stage(run: Analysis, stage: StageAnalysis) -> StageResult:
    history, last = run.history, stage.last
    hit = last.phase.hit if last and not history.first_rules else None
    return StageResult(
        name=stage.planned.name,
        attempts=len(stage.attempts),
        faults=[
            FaultResult(
                kind=fault.kind,
                on=fault.subject,
                hits=last.attempt.faults[index].count if last else 0,
                delay=history.relative_delay(fault),
                cut_short=last.deliveries[index].cut_short if last else 0,
            )
            for index, fault in enumerate(stage.planned.faults)
        ],
        recovery_time=last.recovery.proved if last and signs_of_recovery(history) else None,
        touched=None if hit is None else Touched(jobs=len(hit), success_rate=float(hit.ok.mean()) if hit else None),
        **(dict(summary(last.phase, run.confidence)) if last else {}),
    )


def _other_rows(run: Analysis, left: Flags) -> Iterator[OtherRow]:
    history, jobs = run.history, run.history.jobs
    lost = left & (jobs.outcome == ORPHAN)
    left = left & ~lost
    groups: list[tuple[str, int | None, Flags]] = []
    for stage in run.stages:
        if stage.last and stage.last.phase.control:
            control = np.isin(jobs.number, stage.last.phase.control.number)
            groups.append((f"{stage.planned.name}, control", stage.index, control))
    for place, attempt in enumerate(history.attempts):
        name = history.drill.stages[attempt.stage].name
        groups.append((f"{name}, interrupted", attempt.stage, run.touched_by == place))
    for stage in reversed(run.stages):
        if stage.injected:
            groups.append((f"after {stage.planned.name}", stage.index, jobs.due >= stage.injected[0].phase.start))
    if run.baseline:
        groups.append(("before the faults", -1, jobs.due >= run.baseline.start))
    groups.append(("warm-up", None, left))
    rows: dict[tuple[str, int | None], Flags] = {}
    for name, follows, flags in groups:
        rows[name, follows] = rows.get((name, follows), np.False_) | (flags & left)
        left = left & ~flags
    for (name, follows), flags in sorted(rows.items(), key=lambda row: -2 if row[0][1] is None else row[0][1]):
        if flags.any():
            yield OtherRow(name=name, follows=follows, **dict(headline(Phase(history, 0, 0, jobs[flags]), None)))
    if lost.any():
        yield OtherRow(name="outcome not recorded", follows=len(run.stages) - 1, jobs=int(lost.sum()))
