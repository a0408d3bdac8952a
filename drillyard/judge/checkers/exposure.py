"""Whether each stage tested anything: its faults must hit, and its jobs must be sent and followed."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge import live
from drillyard.judge.checkers.analysis import Analysis, InjectedAttempt, StageAnalysis
from drillyard.judge.checkers.statements import (
    Doubt,
    Statement,
    Warn,
)
from drillyard.judge.history.jobs import UNSENT
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.wording import out_of, seconds
from drillyard.spec.faults import Fault, Latency, LinkFault

_MOST_UNSENT = 0.05


def check(run: Analysis) -> Iterator[Statement]:
    for stage in run.stages:
        if last := stage.last:
            yield from _of_faults(run.history, stage, last.attempt)
            if run.history.load and last.attempt.completed:
                yield from _of_jobs(run.history, stage, last)


def _of_faults(history: History, stage: StageAnalysis, attempt: Attempt) -> Iterator[Statement]:
    name = stage.planned.name
    for fault, hits in zip(stage.planned.faults, attempt.hits, strict=True):
        if not hits:
            why = _why_no_hit(history, attempt, fault)
            yield Doubt(f"the {fault} hit nothing in stage {name}, so that fault was not tested{why}", stage.index)
        if isinstance(fault, Latency) and (jitter := history.link_jitter(fault.link)):
            delay = fault.delay or history.relative_delay(fault) or 0.0
            if delay < 2 * jitter:
                yield Warn(
                    f"the delay of {seconds(delay)} in stage {name} is too small to tell from "
                    f"the normal variation of link {fault.link}'s round trips ({seconds(jitter)}); use a longer delay"
                )


def _why_no_hit(history: History, attempt: Attempt, fault: Fault) -> str:
    if not isinstance(fault, LinkFault):
        if attempt.lifted and attempt.completed and attempt.lifted.detail:
            return f": {attempt.lifted.detail}"
        return (
            f": it waited for a write that matches its `at`, and none crossed link {fault.watched_link}"
            if fault.watched_link
            else ""
        )
    traffic = history.traffic.get(fault.link)
    if (fault.match or fault.tenant or fault.share < 1) and traffic and traffic.requests.values.any():
        return ": the link carried traffic, so check the fault's `match`, `tenant` and `share`"
    return ": check that your system connects to the link's `listen` address, and not straight to the upstream"


def _of_jobs(history: History, stage: StageAnalysis, last: InjectedAttempt) -> Iterator[Statement]:
    name = stage.planned.name
    if not len(last.phase.jobs):
        yield Doubt(
            f"no job was sent in stage {name}, so it shows nothing about how jobs cope with its faults", stage.index
        )
    jobs = history.log.between(last.phase.start, last.phase.end)
    if lost := live.orphans(history, last.attempt):
        yield Doubt(
            f"the outcome of {out_of(lost, len(jobs), 'job')} in stage {name} was never recorded, "
            "so the faults may have harmed jobs unnoticed",
            stage.index,
        )
    # Jobs that a generator had reserved when it was replaced are part of a gap, which is reported as an interruption.
    unsent = int(np.count_nonzero((jobs.outcome == UNSENT) & (jobs.generator == jobs.generator.max(initial=0))))
    if unsent:
        text = f"Drillyard did not send {out_of(unsent, len(jobs), 'job')} that were planned for stage {name}"
        yield Doubt(text, stage.index) if unsent > _MOST_UNSENT * len(jobs) else Warn(text)
