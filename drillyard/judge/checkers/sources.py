"""Questions that the checkers ask of any source whose rows belong to jobs."""

from collections.abc import Iterable, Iterator

import numpy as np

from drillyard.judge.checkers.statements import MOST_NAMED, Doubt
from drillyard.judge.history.jobs import OK
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Reading
from drillyard.judge.history.tallies import Tally
from drillyard.judge.stats.columns import MISSING, Flags
from drillyard.judge.wording import counted
from drillyard.records.evidence import Section
from drillyard.records.result import Finding, Harm

_PAGE_SIZES = (10, 20, 25, 30, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000)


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


def dispositions(history: History) -> tuple[Flags | None, Flags, list[Doubt]]:
    """The jobs that the system shows as deferred or compensated, and the jobs for which that can be known."""
    source, nobody = history.target.dispositions, any_of(history, [])
    if not source:
        return nobody, ~nobody, []
    reading, doubts = read(history, "dispositions", "dispositions", "the `dispositions` source")
    if not reading:
        return None, ~nobody, doubts
    owners = history.owners(source, reading)
    return np.bincount(owners[owners != MISSING], minlength=len(nobody)) > 0, history.joinable(source), []


def finding(history: History, kind: Harm, flags: Flags, subject: str, text: str) -> Iterator[Finding]:
    """About the flagged jobs, if there are any."""
    if not flags.any():
        return
    # A job that was due before a fault may still have been running when the fault came.
    met = np.fmax(history.jobs.due[flags], history.jobs.ended[flags])
    stages = {history.stage_at(float(time)) for time in (met.min(), met.max())}
    stage = stages.pop() if len(stages) == 1 else None
    yield Finding(kind=kind, text=text, subject=subject, stage=stage, jobs=ids(history, flags))


def incomplete(history: History, title: str, tally: Tally, expected: Flags) -> list[Doubt]:
    """Rows that are missing for the oldest jobs, or beyond a round number, show a bad reading and not a lost effect."""
    jobs = history.jobs
    due = expected & tally.joined & (jobs.outcome == OK)
    missing, present = due & ~tally.present, due & tally.present
    if not (missing.any() and present.any()):
        return []
    healthy = jobs.ended < history.first_fault_at
    # Jobs may outlast the baseline. The first of all can hardly have been lost to a fault that came so much later.
    early = missing & (healthy | (bool(missing[0]) & (jobs.due < history.first_fault_at)))
    if early.any() and jobs.due[early].max() <= jobs.ended[present].min():
        return [
            Doubt(
                f"{title} has no rows for the first {counted(int(early.sum()), 'job')}, which began before any fault, "
                "so the reading looks incomplete: the ledger may have been rotated, or may give only its newest rows"
            )
        ]
    census = history.census.get((tally.name, "final"))
    if census and census.rows in _PAGE_SIZES and jobs.due[present].max() <= jobs.ended[missing].min():
        return [
            Doubt(
                f"{title} has exactly {census.rows:,} rows, and none for the later jobs, so the reading looks like "
                "one page of several; use a source that returns every row"
            )
        ]
    return []
