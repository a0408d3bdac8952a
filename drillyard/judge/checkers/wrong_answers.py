"""Whether a job reported success with a wrong answer."""

from collections.abc import Iterator

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Doubt, Statement
from drillyard.judge.history import answers
from drillyard.judge.history.jobs import OK
from drillyard.judge.wording import out_of


def check(run: Analysis) -> Iterator[Statement]:
    history, jobs = run.history, run.history.jobs
    if not (run.any_injected and history.target.job and history.target.job.answer):
        return
    succeeded, wrong = jobs.outcome == OK, answers.are(history, jobs, "wrong")
    if (unchecked := succeeded & ~wrong & ~answers.are(history, jobs, "right")).any():
        why = history.texts[history.log.errors(jobs[unchecked])[0]]
        some = out_of(int(unchecked.sum()), int(succeeded.sum()), "job")
        yield Doubt(f"{some} succeeded, but {why}", jobs=tuple(sources.ids(history, unchecked)))
    if not answers.judged_by_a_check(history):
        # A cold system's answers in the warm-up are not the faults' doing.
        wrong &= ~(jobs.ended < history.first_fault_at)
        text = f"{out_of(int(wrong.sum()), int(succeeded.sum()), 'job')} reported success with a wrong answer"
        yield from sources.finding(history, "wrong_answer", wrong, "", text)
