"""One phase of a run, the baseline or a stage: the data that a metric is measured on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drillyard.judge.history.drift import drift
from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.history.stories import Steps
from drillyard.judge.history.tallies import Tally
from drillyard.judge.stats.columns import MISSING
from drillyard.judge.wording import seconds
from drillyard.spec.checks import Condition
from drillyard.spec.metrics import Metric

_SLOWER_BY_FACTOR = 3
_SLOWER_BY_SECONDS = 0.05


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
    hit: Jobs | None = None
    """Those of a stage's jobs that a fault hit."""
    control: Jobs | None = None
    """The stage's control group, which is not in `jobs`."""
    treated_share: float | None = None
    tallies: Callable[[], list[Tally]] | None = None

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
    if not history.baseline_span:
        return None
    start, end = history.baseline_span
    if history.first_rules:
        return Phase(history, start, end, history.log.between(start, end).counted(), steps)
    # The load starts a moment before the baseline does.
    from_the_start = history.baselines_taken == 1 and not history.drill.warmup and history.generators[:1] == [1]
    earliest = start - 1 if from_the_start else start
    jobs = history.log.between(earliest, end).counted()
    if (jobs.ended > history.first_fault_at).any():
        # A run waits for these jobs before it injects a fault. If it did not, dropping those that were still running
        # would leave the fast ones. So only jobs are kept that would have ended in time even if they were the slowest.
        jobs = jobs[jobs.due <= history.first_fault_at - jobs.latency.max()]
    return Phase(history, start, end, jobs, steps)


def watchable(history: History, checks: list[Condition]) -> list[Condition]:
    """The checks that can be judged while the drill runs."""
    return [check for check in checks if check.metric.kind.live and (history.load or not check.metric.kind.needs_load)]


def signs_of_recovery(history: History) -> list[Condition]:
    """The drill's checks that must hold again for the system to count as recovered."""
    checks = [check for check in watchable(history, history.drill.steady_state) if check.metric.kind.shows_recovery]
    # A counted load sends no job after a stage.
    return [check for check in checks if not (history.drill.counted and check.metric.kind.needs_load)]


def latency_near_baseline(history: History) -> list[Condition]:
    """One more sign of recovery, for a drill that does not say what healthy means."""
    baseline = baseline_phase(history) if history.drill.has_default_steady_state and not history.first_rules else None
    if not baseline or history.drill.counted or not len(baseline.jobs) or drift(baseline.jobs):
        return []
    usual, slow = np.quantile(baseline.jobs.latency, [0.5, 0.9], method="higher")
    limit = float(max(_SLOWER_BY_FACTOR * usual, slow) + _SLOWER_BY_SECONDS)
    return [Condition(f"p50 near the baseline, at most {seconds(limit)}", Metric("jobs", "", "p50"), "<=", None, limit)]
