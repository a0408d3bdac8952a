"""One phase of a run, the baseline or a stage: the data that a metric is measured on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.history.stories import Steps
from drillyard.judge.stats.columns import MISSING
from drillyard.spec.checks import Condition


@dataclass(frozen=True)
class Recovery:
    """Seconds from the removal of the faults. Pending jobs and gaps in the load make the two differ."""

    proved: float | None
    """The steady state had certainly returned by this time. None: that was never seen."""
    earliest: float
    """It had certainly not returned before this time."""
    always_broken: bool = False
    """The steady state was broken in every window that was watched."""


@dataclass(frozen=True)
class Phase:
    history: History
    start: float
    end: float
    jobs: Jobs
    steps: Steps | None = None
    """Those of the entire run."""
    under_way: Jobs | None = None
    """`jobs`, and those that were due earlier and still pending at the start."""
    recovery: Recovery | None = None
    """Only a stage has one."""

    @staticmethod
    def of(history: History, start: float, end: float, steps: Steps | None = None) -> "Phase":
        """A job belongs to the phase in which it was due."""
        return Phase(history, start, end, history.log.between(start, end).counted(), steps)

    @cached_property
    def own_steps(self) -> Steps | None:
        """The steps of this phase's jobs."""
        if self.steps is None:
            return None
        steps = self.steps
        own = np.flatnonzero((self.jobs.positions(self.history.jobs.number) != MISSING)[steps.job])
        own = own[np.argsort(steps.job[own], kind="stable")]
        return Steps(steps.job[own], steps.step[own], steps.started[own], steps.ended[own])


def baseline_phase(history: History, steps: Steps | None = None) -> Phase | None:
    return Phase.of(history, *history.baseline_span, steps) if history.baseline_span else None


def watchable(history: History, checks: list[Condition]) -> list[Condition]:
    """The checks that can be judged while the drill runs."""
    return [check for check in checks if check.metric.kind.live and (history.load or not check.metric.kind.needs_load)]


def signs_of_recovery(history: History) -> list[Condition]:
    """The checks that must hold again for the system to count as recovered."""
    return [check for check in watchable(history, history.drill.steady_state) if check.metric.kind.shows_recovery]
