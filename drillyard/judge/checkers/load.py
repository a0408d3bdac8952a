"""Whether the load generator sent the load that the drill asked for."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Statement,
    Warn,
)
from drillyard.judge.history.jobs import ORPHAN
from drillyard.judge.wording import out_of, seconds

_LATE = 0.1
"""Seconds after it was due at which a job counts as sent late."""


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    jobs, load = history.jobs.counted(), history.load
    lateness = jobs.sent - jobs.due
    late = int(np.count_nonzero(lateness > _LATE))
    if late > 0.01 * len(jobs):
        yield Warn(
            f"Drillyard fell behind and sent {out_of(late, len(jobs), 'job')} late, by up to "
            f"{seconds(float(np.nanmax(lateness)))}; their measured latency includes that delay"
        )
    last = history.jobs.generator == max(history.generators, default=0)
    if history.attempts and (left := int(np.count_nonzero((history.jobs.outcome == ORPHAN) & last))):
        yield Warn(
            f"{out_of(left, history.job_count, 'job')} had not finished when the run ended; "
            "rates and latencies leave those out"
        )
    planned = load.in_baseline + (load.jobs or 0) * len(history.drill.stages) if load else 0
    if load and load.max_jobs and history.job_count >= load.max_jobs and history.job_count != planned:
        yield Warn(f"no more jobs were sent after the drill's `max_jobs` of {load.max_jobs:,} was reached")
