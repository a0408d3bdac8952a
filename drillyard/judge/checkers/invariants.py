"""Every row that an invariant's source returns is a violation, whenever it was seen."""

import re

from drillyard.judge.checkers.statements import MOST_NAMED, Remarks
from drillyard.judge.history.run import History
from drillyard.judge.wording import counted
from drillyard.records.result import Finding
from drillyard.spec.templates import as_text

_MOST_ROWS = 1000


def judge_invariants(history: History, remarks: Remarks, *, settled: bool) -> None:
    for name in history.target.invariants:
        readings = history.readings("invariants", name)
        before = [reading for reading in readings if reading.reading == "baseline"]
        if before and (before[-1].size or before[-1].error):
            # The baseline's problem says so, and no later row can be laid to a fault.
            remarks.measure("state")
            continue
        broken = [reading for reading in readings if reading.reading != "baseline" and reading.size]
        final = history.final("invariants", name)
        if broken:
            rows = max(reading.size for reading in broken)
            cells = " ".join(as_text(list(row.values())) for reading in broken for row in reading.violations)
            ids = re.findall(rf"{re.escape(history.opened.job_prefix)}-\d+-\d+", cells)
            remarks.findings.append(
                Finding(
                    kind="invariant",
                    text=f"invariant {name} was broken by {'at least ' * (rows >= _MOST_ROWS)}{counted(rows, 'row')}",
                    subject=name,
                    stage=history.stage_at(broken[0].at),
                    jobs=list(dict.fromkeys(ids))[:MOST_NAMED],
                )
            )
        elif final and final.error:
            remarks.doubts.append(f"invariant {name} could not be read: {final.error}")
        elif not final and history.settled:
            remarks.doubts.append(f"there is no final reading of invariant {name}")
        if errors := [reading.error for reading in readings if reading.reading == "watch" and reading.error]:
            remarks.warnings.append(f"invariant {name} could not always be read during the run: {errors[0]}")
        remarks.measure("state", failed=bool(broken), proved=settled and final is not None and not final.error)
