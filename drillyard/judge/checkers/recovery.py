"""Whether the system returned to its steady state in time after each stage."""

from collections.abc import Iterator

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Doubt,
    Measured,
    Statement,
)
from drillyard.judge.metrics.phase import latency_near_baseline, signs_of_recovery
from drillyard.judge.wording import seconds
from drillyard.records.result import Finding


def check(run: Analysis) -> Iterator[Statement]:
    signs, limit = signs_of_recovery(run.history), run.history.drill.recover_within
    if not signs:
        return
    subject = " and ".join(map(str, signs))
    steady = " and ".join(map(str, signs + latency_near_baseline(run.history)))
    for stage in run.stages:
        name = stage.planned.name
        for attempt in stage.injected:
            found, must_prove = attempt.recovery, attempt is stage.last
            failed = found.earliest > limit or (found.always_broken and found.earliest >= limit - 0.05)
            proved = found.proved is not None and found.proved <= limit
            if failed:
                text = (
                    f"the system did not recover within {seconds(limit)} after stage {name} ended: "
                    f"it did not return to its steady state ({steady}) in that time"
                )
                yield Finding(kind="no_recovery", text=text, subject=subject, stage=name)
            elif must_prove and not proved:
                yield Doubt(
                    f"there is too little data to tell whether the system recovered within {seconds(limit)} after "
                    f"stage {name} ended",
                    stage.index,
                )
            if failed or must_prove:
                yield Measured.of("recovery", failed=failed, proved=proved)
