"""The times when Drillyard itself was interrupted."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Interruption,
    Statement,
)
from drillyard.judge.history.jobs import ORPHAN
from drillyard.judge.wording import out_of, seconds


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    events = [(note.at, note.text) for note in history.notes if note.about == "interruption"]
    for attempt in history.attempts:
        if attempt.lifted and attempt.lifted.why == "interrupted":
            name, detail = history.drill.stages[attempt.stage].name, attempt.lifted.detail
            text = f"attempt {attempt.number} of stage {name} was interrupted{': ' if detail else ''}{detail}"
            events.append((attempt.lifted.at, text))
    for start, end in history.log.gaps():
        events.append(
            (start, f"Drillyard's load generator was restarted, which left a gap of {seconds(end - start)} in the load")
        )
    yield from (Interruption(text) for _, text in sorted(events))
    # Jobs that were still running when a run ended early are orphans too, but not because of an interruption.
    replaced = history.jobs.generator < max(history.generators, default=0)
    if orphans := int(np.count_nonzero((history.jobs.outcome == ORPHAN) & replaced)):
        yield Interruption(
            f"the outcome of {out_of(orphans, history.job_count, 'job')} was lost when the load generator restarted; "
            "rates and latencies leave those out, but their effects are still checked"
        )
