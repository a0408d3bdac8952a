"""Whether each stage ran to its end, and whether a stop condition ended it."""

from collections.abc import Iterator

from drillyard.judge import live
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Doubt,
    Statement,
)
from drillyard.judge.wording import cut_short
from drillyard.records.result import Finding


def check(run: Analysis) -> Iterator[Statement]:
    for stage in run.stages:
        name = stage.planned.name
        for attempt in stage.attempts:
            if attempt.lifted and attempt.lifted.why == "stop_condition":
                text = f"a stop condition fired and ended stage {name} early: {attempt.lifted.detail}"
                subject = live.condition_in(attempt.lifted.detail)
                yield Finding(kind="stop_condition", text=text, subject=subject, stage=name)
        if not stage.attempts:
            yield Doubt(f"stage {name} never ran", stage.index)
        elif not stage.attempts[-1].completed:
            lifted = stage.attempts[-1].lifted
            why = cut_short(lifted.why, f"stage {name}") if lifted else ""
            detail = f": {lifted.detail}" if lifted and lifted.detail and lifted.why != "stop_condition" else ""
            yield Doubt(f"{why or f'stage {name} did not run to its end'}{detail}", stage.index)
