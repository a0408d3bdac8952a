"""What the target's `answer` check made of each job."""

from typing import Literal

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import Flags
from drillyard.records.evidence import ANSWER_IS


def are(history: History, jobs: Jobs, what: Literal["right", "wrong"]) -> Flags:
    """Neither holds for a job that did not succeed, or whose answer could not be checked."""
    return np.asarray(history.log.variable(jobs, ANSWER_IS) == history.texts.code(what))


def judged_by_a_check(history: History) -> bool:
    return any(check.metric.kind.needs_answer for _, check in history.drill.checks())
