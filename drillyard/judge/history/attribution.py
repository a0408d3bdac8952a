"""Which attempt each job belongs to. A job is judged by what happened to it, and not by when it was due."""

import numpy as np

from drillyard.judge.history.jobs import UNSENT, Jobs
from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import MISSING, Codes, Flags
from drillyard.spec.control_groups import is_treated


def touched_by(history: History) -> Codes:
    """For each job, a position in `history.attempts`, or MISSING.

    It is the last attempt whose faults hit the job, or else the first whose faults were on while it was in flight.
    """
    jobs = history.jobs
    ended = np.where(np.isnan(jobs.ended), jobs.due + jobs.deadline, jobs.ended)
    owner = np.full(len(jobs), MISSING, np.int32)
    for place, attempt in enumerate(history.attempts):
        if attempt.injected:
            start, end = attempt.injected.at, attempt.lifted.at if attempt.lifted else np.inf
            owner[(owner == MISSING) & (jobs.due < end) & ((jobs.due >= start) | (ended > start))] = place
            owner[np.isin(jobs.number, attempt.jobs_hit)] = place
    owner[jobs.outcome == UNSENT] = MISSING
    return owner


def treated(history: History, jobs: Jobs, share: float | None) -> Flags:
    """Which of the jobs are not in the control group."""
    return np.asarray(is_treated(jobs.index, share, history.opened.seed)) if share else np.ones(len(jobs), np.bool_)
