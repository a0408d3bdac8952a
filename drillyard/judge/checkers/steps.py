"""Whether the system's `steps` source has a trace of every job that did something."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Measured,
    Statement,
    Warn,
)
from drillyard.judge.history.jobs import OK
from drillyard.judge.wording import out_of


def check(run: Analysis) -> Iterator[Statement]:
    history, source = run.history, run.history.target.steps
    if not (run.records_expected and source and history.load):
        return
    yield from sources.read(history, "steps", "steps", "the `steps` source")[1]
    if run.steps is None:
        yield Measured.of("evidence")
        return
    traced = np.bincount(run.steps.job, minlength=len(history.jobs)) > 0
    acted = (history.jobs.outcome == OK) | sources.any_of(history, (it.present for it in run.tallies))
    doubts = sources.mismatch(history, "the `steps` source", traced, acted)
    yield from doubts
    reliable = run.settled and not doubts
    untraced = acted & ~traced & history.joinable(source) & reliable
    yield Measured.of("evidence", failed=bool(untraced.any()), proved=reliable)
    if untraced.any():
        example = sources.ids(history, untraced)[0]
        yield Warn(
            f"the `steps` source has no row for {out_of(int(untraced.sum()), int(acted.sum()), 'job')} that succeeded "
            f"or had an effect, so what they did cannot be reconstructed (for example, job {example})"
        )
