"""Whether a job handed on a reply that was cut or empty, or waited without end for one that never came."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Doubt, Statement
from drillyard.judge.history import models
from drillyard.judge.history.jobs import TIMEOUT
from drillyard.judge.stats.columns import MISSING, Flags
from drillyard.judge.wording import out_of, seconds
from drillyard.records.evidence import AFTER_REPLY, AROUND_REPLY, Call, ModelUse
from drillyard.spec.faults.agent import CUT_SHORT, LEFT_EMPTY

_LONG_ENOUGH = 20.0
"""Seconds. A shorter wait does not show that the job has no limit of its own."""


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    if not (run.any_injected and (by_job := models.model_calls_by_job(history))):
        return
    last = [by_job[job][-1] if job in by_job else None for job in history.ids(history.jobs)]
    yield from _handed_on(run, last)
    yield from _waited(run, last)


def _handed_on(run: Analysis, last: list[Call | None]) -> Iterator[Statement]:
    """The proof is that the reply stands in the answer just as a clean job's whole reply stands in its own."""
    history, jobs = run.history, run.history.jobs
    used = [call.use if call else None for call in last]
    spoiled = jobs.ok & np.array([it is not None and _is_spoiled(it) for it in used], np.bool_)
    has_text = np.array([bool(it and it.has_text) for it in used], np.bool_)

    def as_in_clean_jobs(name: str) -> Flags:
        codes = history.log.variable(jobs, name)
        return np.asarray((codes != MISSING) & np.isin(codes, codes[run.clean & has_text]))

    handed_on = spoiled & as_in_clean_jobs(AROUND_REPLY)
    checked = history.target.job is not None and history.target.job.answer is not None
    if (perhaps := spoiled & ~handed_on & as_in_clean_jobs(AFTER_REPLY)).any() and not checked:
        yield Doubt(
            f"{out_of(int(perhaps.sum()), int(jobs.ok.sum()), 'job')} reported success, and ended the answer with a "
            "reply of the model that was cut short; the lines before it are not as usual, and may say so. An `answer` "
            "check in the target's job would tell",
            jobs=tuple(sources.ids(history, perhaps)),
        )
    for flags, what in (
        (handed_on & has_text, "a reply of the model that was cut short"),
        (handed_on & ~has_text, "an empty reply of the model"),
    ):
        text = f"{out_of(int(flags.sum()), int(jobs.ok.sum()), 'job')} reported success, and gave {what} as the answer"
        yield from sources.finding(history, "wrong_answer", flags, what, text)


def _is_spoiled(use: ModelUse) -> bool:
    """A refusal in ordinary words is a whole reply, which no program could tell from another."""
    return not use.asks_for and (use.fault in CUT_SHORT or (use.fault in LEFT_EMPTY and not use.has_text))


def _waited(run: Analysis, last: list[Call | None]) -> Iterator[Statement]:
    history, jobs = run.history, run.history.jobs
    waiting = np.zeros(len(jobs), np.bool_)
    for at, call in enumerate(last):
        if call and call.use and call.use.kept_alive and jobs.outcome[at] == TIMEOUT:
            deadline = float(jobs.due[at]) + jobs.deadline
            lifted = min(
                (it.lifted.at for it in history.attempts if it.lifted and it.lifted.at > call.at), default=np.inf
            )
            waiting[at] = deadline - call.at >= _LONG_ENOUGH and min(call.gave_up_at or np.inf, lifted) >= deadline - 1
    text = (
        f"{out_of(int(waiting.sum()), len(jobs), 'job')} waited until the deadline of {seconds(jobs.deadline)} for a "
        "model's stream that sent only keep-alives"
    )
    yield from sources.finding(history, "stuck", waiting, "a stalled stream", text)
