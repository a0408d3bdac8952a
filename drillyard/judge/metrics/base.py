"""What the implementation of a metric provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.stats.columns import Flags, Floats, Positions
from drillyard.spec.checks import Condition
from drillyard.spec.metrics import Metric


class Meter(ABC):
    @abstractmethod
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        """With no data, the estimate has no value and no bounds, and its note says why."""

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        """The jobs that made a check fail. Empty for a metric that cannot be traced to single jobs."""
        return phase.jobs[:0]


@dataclass(frozen=True)
class Windows:
    """Overlapping spans of time after a stage, in each of which the steady state may have returned."""

    history: History
    jobs: Jobs
    starts: Floats
    length: float


class WindowMeter(Meter):
    """The implementation of a metric whose description has `shows_recovery`."""

    def moments(self, history: History, metric: Metric) -> Floats:
        """The times at which a window should start, besides those at which a job was due."""
        return np.zeros(0)

    @abstractmethod
    def holds_in(self, windows: Windows, check: Condition, threshold: float) -> tuple[Flags, Flags]:
        """For each window, whether the check certainly held, and whether it may have."""


def count_between(flags: Flags, first: Positions, last: Positions) -> Positions:
    """How many flags are set in each slice `first:last`."""
    running = np.concatenate([[0], flags.cumsum()])
    return np.asarray(running[last] - running[first])
