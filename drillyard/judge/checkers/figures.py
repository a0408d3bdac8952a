"""The figures of the baseline and of each stage. A stage's are those of its last attempt."""

from collections.abc import Iterator

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    BaselineFigures,
    Statement,
)
from drillyard.judge.metrics.phase import signs_of_recovery
from drillyard.judge.metrics.summary import summary
from drillyard.records.result import FaultResult, StageResult


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    if run.baseline:
        yield BaselineFigures(summary(run.baseline, run.confidence))
    for stage in run.stages:
        faults, last = stage.planned.faults, stage.last
        hits = last.attempt.hits if last else [0] * len(faults)
        yield StageResult(
            name=stage.planned.name,
            attempts=len(stage.attempts),
            faults=[
                FaultResult(kind=fault.kind, on=fault.subject, hits=count, delay=history.relative_delay(fault))
                for fault, count in zip(faults, hits, strict=True)
            ],
            recovery_time=last.recovery.proved if last and signs_of_recovery(history) else None,
            **(dict(summary(last.phase, run.confidence)) if last else {}),
        )
