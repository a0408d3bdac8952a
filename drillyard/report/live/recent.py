"""The last two minutes of a run's jobs, for a chart that is drawn again several times a second."""

from dataclasses import dataclass

import numpy as np

from drillyard.judge.history.run import History

BINS, BIN_SECONDS = 60, 2.0


@dataclass(frozen=True)
class Bin:
    """The jobs that were scheduled in it and have ended. The figures are null if there are none."""

    faults_on: bool
    success_rate: float | None
    p95: float | None


def recent(history: History) -> list[Bin]:
    """Oldest first."""
    if not (history.job_count and history.through):
        return []
    first, last = (int(at // BIN_SECONDS) for at in (history.log.first_due, history.through))
    spans = [(it.injected.at, it.lifted.at if it.lifted else np.inf) for it in history.attempts if it.injected]
    bins = []
    for number in range(max(first, last - BINS + 1), last + 1):
        start, end = number * BIN_SECONDS, (number + 1) * BIN_SECONDS
        jobs = history.log.between(start, end).counted()
        jobs = jobs[~jobs.undecided]
        figures = (float(jobs.ok.mean()), float(np.quantile(jobs.latency, 0.95))) if len(jobs) else (None, None)
        bins.append(Bin(any(on < end and start < off for on, off in spans), *figures))
    return bins
