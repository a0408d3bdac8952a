"""Whether the run began from a healthy baseline, ran to its end and was cleaned up."""

from collections.abc import Iterator

from drillyard.judge import live
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Doubt,
    Statement,
    Warn,
)
from drillyard.judge.wording import leftovers


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    reasons = list(_why_incomplete(run))
    if (history.baseline_span or not reasons) and (problem := live.baseline_problem(history)):
        reasons.append(problem)
    yield from (Doubt(reason, root_cause=True) for reason in reasons)
    yield from (Warn(note.text) for note in history.notes if note.about == "warning")
    for attempt in history.attempts:
        if attempt.rolled_back and attempt.rolled_back.leftovers:
            name = history.drill.stages[attempt.stage].name
            yield Warn(
                f"the rollback after stage {name} could not undo everything: {'; '.join(attempt.rolled_back.leftovers)}"
            )


def _why_incomplete(run: Analysis) -> Iterator[str]:
    closed = run.history.closed
    detail = f": {closed.detail}" if closed and closed.detail else ""
    if closed and closed.leftovers:
        yield leftovers(closed.leftovers)
    if run.stopped_by_person:
        yield f"the run was stopped before it finished{detail}"
    elif closed and closed.why == "broken":
        yield f"an error ended the run early{detail}"
    elif closed and closed.why == "refused":
        yield f"the run was refused permission to continue after it had started{detail}"
