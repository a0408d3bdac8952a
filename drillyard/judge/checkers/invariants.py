"""Whether every invariant held. Each row that an invariant's source returns is a violation, whenever it was seen."""

import re
from collections.abc import Iterator

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    MOST_NAMED,
    Measured,
    Statement,
    Warn,
)
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Reading
from drillyard.judge.wording import counted
from drillyard.records.result import Finding
from drillyard.spec.templates import as_text

_MOST_ROWS = 1000


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    said = [it for name in history.target.invariants if run.records_expected for it in _of_invariant(run, name)]
    yield from said
    lifted = next((it.lifted for it in history.attempts if it.lifted and it.lifted.why == "invariant"), None)
    if lifted and not any(isinstance(it, Finding) for it in said):
        # The stage was ended for a violation whose rows are not in the evidence.
        text, stage = lifted.detail or "an invariant was broken", history.drill.stages[lifted.stage].name
        yield Finding(kind="invariant", text=text, stage=stage)


def _of_invariant(run: Analysis, name: str) -> Iterator[Statement]:
    history = run.history
    readings = history.readings("invariants", name)
    before = [reading for reading in readings if reading.reading == "baseline"]
    if before and (before[-1].size or before[-1].error):
        # This is reported as an unhealthy baseline, and no later row can be blamed on a fault.
        yield Measured.of("state")
        return
    broken = [reading for reading in readings if reading.reading != "baseline" and reading.size]
    final, doubts = sources.read(history, "invariants", name, f"the source of invariant {name}")
    yield from [_finding(history, name, broken)] if broken else doubts
    if errors := [reading.error for reading in readings if reading.reading == "watch" and reading.error]:
        yield Warn(
            f"invariant {name} could not be read at times during the run, so a brief violation may have been missed: "
            f"{errors[0]}"
        )
    yield Measured.of("state", failed=bool(broken), proved=run.settled and final is not None)


def _finding(history: History, name: str, broken: list[Reading]) -> Finding:
    rows = max(reading.size for reading in broken)
    cells = " ".join(as_text(list(row.values())) for reading in broken for row in reading.violations)
    ids = re.findall(rf"{re.escape(history.opened.job_prefix)}-\d+-\d+", cells)
    returned = f"{'at least ' * (rows >= _MOST_ROWS)}{counted(rows, 'row')}"
    return Finding(
        kind="invariant",
        text=f"invariant {name} was broken: its source should return no rows, and returned {returned}",
        subject=name,
        stage=history.stage_at(broken[0].at),
        jobs=list(dict.fromkeys(ids))[:MOST_NAMED],
    )
