"""Questions that the checkers ask of any source whose rows belong to jobs."""

from collections.abc import Iterable

import numpy as np

from drillyard.judge.checkers.statements import MOST_NAMED, Doubt
from drillyard.judge.history.jobs import OK
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Reading
from drillyard.judge.stats.columns import Flags
from drillyard.records.evidence import Section


def read(history: History, section: Section, name: str, title: str) -> tuple[Reading | None, list[Doubt]]:
    """The final reading, or why there is none that can be used."""
    reading = history.final(section, name)
    if reading and reading.error:
        return None, [Doubt(f"{title} could not be read: {reading.error}")]
    if not reading and history.settled:
        return None, [Doubt(f"{title} was not read at the end of the run")]
    return reading, []


def mismatch(history: History, title: str, present: Flags, expected: Flags) -> list[Doubt]:
    """A source that has no row for any healthy job is the wrong source, or is matched on the wrong column."""
    in_baseline = history.jobs.due < (history.baseline_span or (0, -np.inf))[1]
    expected_in_baseline = (expected & in_baseline & (history.jobs.outcome == OK)).any()
    if (present & in_baseline if expected_in_baseline else present).any():
        return []
    return [
        Doubt(
            f"no row in {title} matches a job from the baseline, when no fault was active: "
            "check that it is the right source, and its `job_id` and `equals`"
        )
    ]


def any_of(history: History, flags: Iterable[Flags]) -> Flags:
    """For each job, whether any of these flags is set."""
    found = np.zeros(len(history.jobs), np.bool_)
    for more in flags:
        found |= more
    return found


def ids(history: History, flags: Flags) -> list[str]:
    return history.ids(history.jobs[np.flatnonzero(flags)[:MOST_NAMED]])
