"""How many jobs had an effect although their caller saw an error."""

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.tallies import unacknowledged
from drillyard.judge.metrics.base import Meter
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.spec.metrics import Metric


class Unacknowledged(Meter):
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        history, tallies = phase.history, phase.tallies() if phase.tallies else []
        if not tallies or not len(phase.jobs):
            return Estimate(None, note="there was no ledger, or no job, to count them in")
        count = len(self.offenders(phase, metric, 0))
        in_doubt = history.jobs.positions(phase.jobs[~phase.jobs.ok].number)
        unjoined = int(np.count_nonzero(~np.all([it.joined for it in tallies], axis=0)[in_doubt]))
        if len(tallies) < len(history.target.ledgers) or not history.settled or history.settled.problems:
            return Estimate(count, count, note="the ledgers were not read in full")
        return Estimate(count, count, count + unjoined, "some jobs cannot be matched to ledger rows")

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        flags = unacknowledged(phase.history, phase.tallies() if phase.tallies else [])
        return phase.jobs[flags[phase.history.jobs.positions(phase.jobs.number)]]
