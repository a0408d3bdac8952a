"""Whether the load generator sent the load that the drill asked for."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Statement,
    Warn,
)
from drillyard.judge.history.jobs import ORPHAN
from drillyard.judge.wording import counted, seconds

_LATE = 0.1
"""Seconds after it was due at which a job counts as sent late."""


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    jobs, load = history.jobs.counted(), history.load
    lateness = jobs.sent - jobs.due
    late = int(np.count_nonzero(lateness > _LATE))
    if late > 0.01 * len(jobs):
        yield Warn(
            f"the load generator fell behind: it sent {late:,} of {counted(len(jobs), 'job')} late, by up to "
            f"{seconds(float(np.nanmax(lateness)))}, and that time is part of their latency"
        )
    last = history.jobs.generator == max(history.generators, default=0)
    if history.attempts and (left := int(np.count_nonzero((history.jobs.outcome == ORPHAN) & last))):
        yield Warn(f"{counted(left, 'job')} had not ended when the run did, and are in no rate")
    if load and load.max_jobs and history.job_count >= load.max_jobs:
        yield Warn(f"the load ended at its cap of {counted(load.max_jobs, 'job')}")
