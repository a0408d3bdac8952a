"""Whether each stage tested anything: its faults must hit, and its jobs must be sent and followed."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge import live
from drillyard.judge.checkers.analysis import Analysis, InjectedAttempt, StageAnalysis
from drillyard.judge.checkers.statements import (
    Caveat,
    Doubt,
    Statement,
    Untested,
    Warn,
)
from drillyard.judge.history.jobs import UNSENT
from drillyard.judge.history.run import History
from drillyard.judge.wording import out_of, seconds
from drillyard.spec.faults import Latency

_MOST_UNSENT = 0.05


def check(run: Analysis) -> Iterator[Statement]:
    for stage in run.stages:
        if last := stage.last:
            yield from _of_faults(run.history, stage, last)
            if run.history.load and last.attempt.completed:
                yield from _of_jobs(run.history, stage, last)


def _of_faults(history: History, stage: StageAnalysis, last: InjectedAttempt) -> Iterator[Statement]:
    name = stage.planned.name
    if not (last.tested or history.first_rules):
        yield Untested()
    for fault, delivery in zip(stage.planned.faults, last.deliveries, strict=True):
        if delivery.problem:
            yield Doubt(delivery.problem, stage.index)
        if delivery.reach_unknown:
            yield Caveat(
                f"Drillyard cannot tell whether the {fault} reached a job, "
                "because the traffic that it hit carries no job's id"
            )
        if isinstance(fault, Latency) and (jitter := history.link_jitter(fault.link)):
            delay = fault.delay or history.relative_delay(fault) or 0.0
            if delay < 2 * jitter:
                yield Warn(
                    f"the delay of {seconds(delay)} in stage {name} is too small to tell from "
                    f"the normal variation of link {fault.link}'s round trips ({seconds(jitter)}); use a longer delay"
                )


def _of_jobs(history: History, stage: StageAnalysis, last: InjectedAttempt) -> Iterator[Statement]:
    name = stage.planned.name
    if not len(last.phase.jobs):
        yield Doubt(
            f"no job was sent in stage {name}, so it shows nothing about how jobs cope with its faults", stage.index
        )
    jobs = history.log.between(last.phase.start, last.phase.end)
    if lost := live.orphans(history, last.attempt):
        yield Doubt(
            f"the outcome of {out_of(lost, max(len(jobs), lost + len(last.phase.jobs)), 'job')} in stage "
            f"{name} was never recorded, "
            "so the faults may have harmed jobs unnoticed",
            stage.index,
        )
    # Jobs that a generator had reserved when it was replaced are part of a gap, which is reported as an interruption.
    unsent = int(np.count_nonzero((jobs.outcome == UNSENT) & (jobs.generator == jobs.generator.max(initial=0))))
    if unsent:
        text = f"Drillyard did not send {out_of(unsent, len(jobs), 'job')} that were planned for stage {name}"
        yield Doubt(text, stage.index) if unsent > _MOST_UNSENT * len(jobs) else Warn(text)
