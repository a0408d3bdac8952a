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
from drillyard.judge.wording import counted, seconds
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
            yield Doubt(f"the {fault} hit nothing in stage {name}{_why_no_hit(history, attempt, fault)}", stage.index)
        if isinstance(fault, Latency) and (jitter := history.link_jitter(fault.link)):
            delay = fault.delay or history.relative_delay(fault) or 0.0
            if delay < 2 * jitter:
                yield Warn(
                    f"the delay of {seconds(delay)} in stage {name} is too small to tell from "
                    f"link {fault.link}'s own jitter of {seconds(jitter)}"
                )


def _why_no_hit(history: History, attempt: Attempt, fault: Fault) -> str:
    if not isinstance(fault, LinkFault):
        if attempt.lifted and attempt.completed and attempt.lifted.detail:
            return f": {attempt.lifted.detail}"
        return f": no matching write of it crossed link {fault.watched_link}" if fault.watched_link else ""
    traffic = history.traffic.get(fault.link)
    if (fault.match or fault.tenant or fault.share < 1) and traffic and traffic.requests.values.any():
        return ": check that the fault selects some of the link's traffic"
    return ": check that the system is pointed at the link's listen address"


def _of_jobs(history: History, stage: StageAnalysis, last: InjectedAttempt) -> Iterator[Statement]:
    name = stage.planned.name
    if not len(last.phase.jobs):
        yield Doubt(f"no job was sent in stage {name}", stage.index)
    jobs = history.log.between(last.phase.start, last.phase.end)
    if lost := live.orphans(history, last.attempt):
        yield Doubt(f"a gap in the evidence hides how {counted(lost, 'job')} of stage {name} ended", stage.index)
    # Jobs that a generator had reserved when it was replaced are part of a gap, which is reported as an interruption.
    unsent = int(np.count_nonzero((jobs.outcome == UNSENT) & (jobs.generator == jobs.generator.max(initial=0))))
    if unsent:
        text = f"the load generator did not send {unsent:,} of {counted(len(jobs), 'job')} in stage {name}"
        yield Doubt(text, stage.index) if unsent > _MOST_UNSENT * len(jobs) else Warn(text)
