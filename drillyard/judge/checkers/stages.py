"""One stage: its hits, its checks and its recovery, over all its attempts."""

import math
from dataclasses import dataclass

import numpy as np

from drillyard.judge import live
from drillyard.judge.checkers import checks
from drillyard.judge.checkers.statements import Remarks
from drillyard.judge.history.jobs import UNSENT
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.history.stories import Steps
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase, threshold_of
from drillyard.judge.metrics.recovery import Recovery, recovery, signs_of_recovery
from drillyard.judge.wording import counted, seconds
from drillyard.records.result import CheckResult, FaultResult, Finding, StageResult
from drillyard.spec.checks import Condition
from drillyard.spec.faults import CommandFault, Fault, Latency, LinkFault, ProcessFault

_USUAL_CONFIDENCE = 0.95
_MOST_UNSENT = 0.05
_CUT_SHORT = {
    "stop_condition": "a stop condition cut the stage short",
    "invariant": "a broken invariant cut the stage short",
    "stopped": "the stage was stopped",
    "interrupted": "the stage was interrupted, and never ran whole",
    "refused": "the injector refused the stage",
}


@dataclass(frozen=True)
class _Run:
    """An attempt whose faults were injected."""

    attempt: Attempt
    phase: Phase
    recovery: Recovery


class StageJudge:
    def __init__(self, history: History, index: int, baseline: Phase | None, steps: Steps | None, remarks: Remarks):
        self._history, self._baseline, self._steps, self._remarks = history, baseline, steps, remarks
        self._stage = history.drill.stages[index]
        self._confidence = None if history.drill.confidence == "none" else history.drill.confidence
        self._attempts = [attempt for attempt in history.attempts if attempt.stage == index]
        self._runs = [
            _Run(attempt, self._phase(attempt, attempt.injected.at), recovery(history, attempt, math.inf))
            for attempt in self._attempts
            if attempt.injected
        ]

    def judge(self) -> tuple[StageResult, list[CheckResult]]:
        stage, last = self._stage, self._runs[-1] if self._runs else None
        self._judge_ending()
        for run in self._runs:
            self._judge_recovery(run, must_prove=run is last)
        if last:
            self._judge_reach(last)
        expected = {check.text: check for check in (*self._history.drill.expect, *stage.expect)}
        hits = last.attempt.hits if last else [0] * len(stage.faults)
        result = StageResult(
            name=stage.name,
            attempts=len(self._attempts),
            faults=[
                FaultResult(kind=fault.kind, on=_subject(fault), hits=count, delay=self._history.relative_delay(fault))
                for fault, count in zip(stage.faults, hits, strict=True)
            ],
            recovery_time=last.recovery.proved if last and signs_of_recovery(self._history) else None,
            **(dict(last.phase.summary(self._confidence)) if last else {}),
        )
        return result, [self._judge_check(check) for check in expected.values()]

    def _phase(self, attempt: Attempt, start: float) -> Phase:
        history = self._history
        end = attempt.lifted.at if attempt.lifted else max(history.through, start)
        watched = attempt.lifted is not None and attempt.lifted.why != "interrupted"
        if not watched and history.target.links:
            # Links go down with the injector. Jobs that its crash may have failed say nothing of the system.
            signs = [traffic.at.values for traffic in history.traffic.values()]
            end = max([start, *(float(at[at <= end].max(initial=start)) for at in signs)])
        jobs = history.log.between(min(history.calm_since(attempt.stage, attempt.number), start), end).counted()
        jobs = jobs[(jobs.due >= start) | ~(jobs.ended <= start)]
        jobs = jobs if watched else jobs.as_of(end)
        return Phase(history, start, end, jobs[int(jobs.due.searchsorted(start)) :], self._steps, jobs)

    def _judge_ending(self) -> None:
        name, lifted = self._stage.name, self._attempts[-1].lifted if self._attempts else None
        for attempt in self._attempts:
            if attempt.lifted and attempt.lifted.why == "stop_condition":
                text = f"a stop condition fired in stage {name}: {attempt.lifted.detail}"
                subject = attempt.lifted.detail.partition(" (")[0]
                self._remarks.findings.append(Finding(kind="stop_condition", text=text, subject=subject, stage=name))
        if not self._attempts:
            self._remarks.doubts.append(f"stage {name} never ran")
        elif not self._attempts[-1].completed:
            why = _CUT_SHORT.get(lifted.why if lifted else "", "the stage never ran whole")
            detail = f": {lifted.detail}" if lifted and lifted.detail and lifted.why != "stop_condition" else ""
            self._remarks.doubts.append(f"{why.replace('the stage', f'stage {name}')}{detail}")

    def _judge_reach(self, run: _Run) -> None:
        """Whether the faults and the load met each other."""
        history, name, remarks = self._history, self._stage.name, self._remarks
        for fault, hits in zip(self._stage.faults, run.attempt.hits, strict=True):
            if not hits:
                lifted = run.attempt.lifted
                told = lifted.detail if lifted and run.attempt.completed and not isinstance(fault, LinkFault) else ""
                why = f": {told}" if told else _hint(history, fault)
                remarks.doubts.append(f"the {fault} hit nothing in stage {name}{why}")
            if isinstance(fault, Latency) and (jitter := history.link_jitter(fault.link)):
                delay = fault.delay or history.relative_delay(fault) or 0.0
                if delay < 2 * jitter:
                    remarks.warnings.append(
                        f"the delay of {seconds(delay)} in stage {name} is too small to tell from "
                        f"link {fault.link}'s own jitter of {seconds(jitter)}"
                    )
        if not history.load or not run.attempt.completed:
            return
        if not len(run.phase.jobs):
            remarks.doubts.append(f"no job was sent in stage {name}")
        if lost := live.orphans(history, run.attempt):
            remarks.doubts.append(f"a gap in the evidence hides how {counted(lost, 'job')} of stage {name} ended")
        jobs = history.log.between(run.phase.start, run.phase.end)
        # Jobs that a generator had reserved when it was replaced are part of a gap, which is said elsewhere.
        unsent = int(np.count_nonzero((jobs.outcome == UNSENT) & (jobs.generator == jobs.generator.max(initial=0))))
        if unsent:
            where = remarks.doubts if unsent > _MOST_UNSENT * len(jobs) else remarks.warnings
            where.append(f"the load generator did not send {unsent:,} of {counted(len(jobs), 'job')} in stage {name}")

    def _judge_recovery(self, run: _Run, *, must_prove: bool) -> None:
        drill, name, signs = self._history.drill, self._stage.name, signs_of_recovery(self._history)
        if not signs:
            return
        limit, found = drill.recover_within, run.recovery
        failed = self._earliest(run) > limit or (found.earliest is None and self._earliest(run) >= limit - 0.05)
        proved = found.proved is not None and found.proved <= limit
        if failed:
            steady = " and ".join(map(str, signs))
            text = f"the system did not return to {steady} within {seconds(limit)} of the end of stage {name}"
            self._remarks.findings.append(Finding(kind="no_recovery", text=text, subject=steady, stage=name))
        elif must_prove and not proved:
            self._remarks.doubts.append(f"the evidence does not show recovery within {seconds(limit)} of stage {name}")
        if failed or must_prove:
            self._remarks.measure("recovery", failed=failed, proved=proved)

    def _earliest(self, run: _Run) -> float:
        """The system had surely not recovered before this."""
        lifted, verified = run.attempt.lifted, run.attempt.verified
        if run.recovery.earliest is not None:
            return run.recovery.earliest
        return max(verified.at - lifted.at - self._history.drill.window, 0.0) if lifted and verified else 0.0

    def _judge_check(self, check: Condition) -> CheckResult:
        name, threshold = self._stage.name, threshold_of(check, self._baseline)
        results = [self._decide(run, check, threshold) for run in self._runs]
        for run, result in reversed(list(zip(self._runs, results, strict=True))):
            if result.outcome == "fail":
                if run is not self._runs[-1]:
                    result = result.model_copy(update={"note": f"in attempt {run.attempt.number}"})
                jobs = checks.offenders(run.phase, check, threshold or 0.0)
                text = checks.describe(result)
                self._remarks.findings.append(
                    Finding(kind="check", text=text, subject=check.text, stage=name, jobs=jobs)
                )
                return result
        if not results:
            return CheckResult(stage=name, check=check.text, outcome="inconclusive", note="the stage never ran")
        if results[-1].outcome == "inconclusive":
            self._remarks.doubts.append(checks.describe(results[-1]))
        return results[-1]

    def _decide(self, run: _Run, check: Condition, threshold: float | None) -> CheckResult:
        name, attempt = self._stage.name, run.attempt
        if check.metric.statistic == "recovery_time":
            return checks.decide(name, check, self._recovery_time(run), threshold, None)
        if attempt.completed:
            found = run.phase.measure(check.metric, self._confidence, threshold)
            return checks.decide(name, check, found, threshold, self._confidence)
        # A part of a stage is a sample of it, even where the whole is judged on point values.
        found = checks.of_part(run.phase.measure(check.metric, self._confidence or _USUAL_CONFIDENCE, threshold), check)
        result = checks.decide(name, check, found, threshold, None)
        if result.outcome == "fail":
            return result
        note = _CUT_SHORT.get(attempt.lifted.why if attempt.lifted else "", "the stage has not ended")
        return result.model_copy(update={"outcome": "inconclusive", "note": note, "effective_jobs": None})

    def _recovery_time(self, run: _Run) -> Estimate:
        if not signs_of_recovery(self._history):
            return Estimate(None, note="the drill has no steady state to return to")
        if (proved := run.recovery.proved) is None:
            return Estimate(None, self._earliest(run), note="no recovery was seen")
        return Estimate(proved, self._earliest(run), proved, "a gap in the evidence hides when recovery came")


def _subject(fault: Fault) -> str:
    if isinstance(fault, ProcessFault):
        return fault.process
    return fault.name if isinstance(fault, CommandFault) else fault.link


def _hint(history: History, fault: Fault) -> str:
    if isinstance(fault, ProcessFault | CommandFault):
        return f": no matching write of it crossed link {fault.at.link}" if fault.at else ""
    traffic = history.traffic.get(fault.link)
    if (fault.match or fault.tenant or fault.share < 1) and traffic and traffic.requests.values.any():
        return ": check that the fault selects some of the link's traffic"
    return ": check that the system is pointed at the link's listen address"
