"""Whether every job that the system accepted came to an end."""

from collections.abc import Iterator

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Doubt, Measured, Statement
from drillyard.judge.history.jobs import OK
from drillyard.judge.wording import out_of, seconds


def check(run: Analysis) -> Iterator[Statement]:
    history, jobs, asked = run.history, run.history.jobs, run.history.followed_up
    if not asked or run.stopped_by_person:
        return
    accepted = int((jobs.accepted | (jobs.outcome == OK)).sum())
    disposed, _, unreadable = sources.dispositions(history)
    unfinished = run.late["unfinished"] if disposed is None else run.late["unfinished"] & ~disposed
    if (unknown := run.late["unknown"]).any():
        yield Doubt(
            f"{out_of(int(unknown.sum()), accepted, 'accepted job')} had not finished by the deadline, and the system "
            "could not be asked about them afterwards"
        )
    if not unfinished.any():
        return
    some = out_of(int(unfinished.sum()), accepted, "accepted job")
    if asked.still_finishing or unreadable:
        why = "the `dispositions` source could not be read" if unreadable else "others were still finishing late"
        yield Doubt(f"{some} had not finished when the run ended, but {why}; raise the target's `settle.within`")
        return
    waited = asked.at - float(jobs.due[unfinished].max())
    states = sorted({asked.states[job] for job in sources.ids(history, unfinished) if job in asked.states})
    still = f"in state {', '.join(states[:3])}" if states else "unfinished"
    text = f"{some} never finished: still {still} after at least {seconds(waited)}"
    yield from sources.finding(history, "stuck", unfinished, "", text)
    yield Measured.of("omissions", failed=True)
