"""From a run's history to its result."""

from datetime import UTC, datetime

import numpy as np

from drillyard.judge import live
from drillyard.judge.checkers.effects import Ledger
from drillyard.judge.checkers.invariants import judge_invariants
from drillyard.judge.checkers.stages import StageJudge
from drillyard.judge.checkers.statements import Remarks
from drillyard.judge.history import stories
from drillyard.judge.history.jobs import ORPHAN
from drillyard.judge.history.run import History
from drillyard.judge.metrics.phase import baseline_phase, watchable
from drillyard.judge.metrics.recovery import signs_of_recovery
from drillyard.judge.plan import not_checked, setup
from drillyard.judge.wording import counted, listed, seconds
from drillyard.records.result import Effects, Finding, Result, Verdict, by_harm

_LATE = 0.1
"""Seconds after it was due at which a job counts as sent late."""


def judge(history: History) -> Result:
    opened, closed, drill = history.opened, history.closed, history.drill
    remarks = Remarks(warnings=[note.text for note in history.notes if note.about == "warning"])
    injected = any(attempt.injected for attempt in history.attempts)
    endings = {attempt.lifted.why for attempt in history.attempts if attempt.lifted}
    fired = bool(endings & {"stop_condition", "invariant"})
    by_person = "stopped" in endings or (closed is not None and closed.why == "stopped" and not fired)
    _judge_course(history, remarks, by_person=by_person)
    unfit = [] if injected else list(remarks.doubts)

    steps = stories.steps(history)
    baseline = baseline_phase(history, steps)
    stages = [StageJudge(history, index, baseline, steps, remarks).judge() for index in range(len(drill.stages))]
    effects = _judge_records(history, remarks, steps, by_person=by_person) if injected or history.settled else Effects()
    if "invariant" in endings and not any(finding.kind == "invariant" for finding in remarks.findings):
        lifted = next(it.lifted for it in history.attempts if it.lifted and it.lifted.why == "invariant")
        text, stage = lifted.detail or "an invariant was broken", drill.stages[lifted.stage].name
        remarks.findings.append(Finding(kind="invariant", text=text, stage=stage))
    if not (remarks.measures or any(checks for _, checks in stages) or watchable(history, drill.stop_when)):
        remarks.doubts.append("the drill checks nothing: give it a steady_state or expect on a probe")
    _judge_generator(history, remarks)

    findings = by_harm(remarks.findings)
    # Where nothing was injected, the cause is all that there is to say.
    doubts = list(dict.fromkeys(unfit or remarks.doubts)) if closed else []
    verdict: Verdict = "fail" if findings else "inconclusive" if doubts else "pass"
    refusals = [it.detail for it in (*(each.lifted for each in history.attempts), closed) if it and it.why == "refused"]
    if closed and refusals and not injected:
        verdict, findings, doubts, reason = "refused", [], [], refusals[0] or "the run was refused"
    else:
        reason = findings[0].text if findings else doubts[0] if doubts else _why_it_passed(history, remarks)
    halted = fired or by_person or (closed is not None and closed.why == "broken")
    return Result(
        run_id=opened.run_id,
        drill=drill.name,
        target=drill.target_name,
        status="running" if not closed else "stopped" if halted else "finished",
        verdict=verdict if closed else None,
        cleanup="confirmed" if closed and not closed.leftovers else "unconfirmed",
        reason=reason if closed else "",
        baseline=baseline.summary(None if drill.confidence == "none" else drill.confidence) if baseline else None,
        stages=[stage for stage, _ in stages],
        effects=effects,
        checks=[check for _, checks in stages for check in checks],
        findings=findings,
        doubts=doubts,
        measures=remarks.measures,
        not_checked=not_checked(drill, history.target),
        warnings=list(dict.fromkeys(remarks.warnings)),
        interruptions=_interruptions(history),
        leftovers=closed.leftovers if closed else [],
        setup=setup(drill),
        seed=opened.seed,
        labels=opened.labels,
        started=datetime.fromtimestamp(opened.at, UTC),
        ended=datetime.fromtimestamp(closed.at, UTC) if closed else None,
    )


def _judge_course(history: History, remarks: Remarks, *, by_person: bool) -> None:
    """Doubts about the run as a whole, which come before all others."""
    closed = history.closed
    detail = f": {closed.detail}" if closed and closed.detail else ""
    if closed and closed.leftovers:
        remarks.doubts.append(f"cleanup is unconfirmed: {'; '.join(closed.leftovers)}")
    if by_person:
        remarks.doubts.append(f"the run was stopped before its end{detail}")
    elif closed and closed.why == "broken":
        remarks.doubts.append(f"the run broke off{detail}")
    elif closed and closed.why == "refused":
        remarks.doubts.append(f"the run was refused part of the way through{detail}")
    if (history.baseline_span or not remarks.doubts) and (problem := live.baseline_problem(history)):
        remarks.doubts.append(problem)
    for attempt in history.attempts:
        if attempt.rolled_back and attempt.rolled_back.leftovers:
            name = history.drill.stages[attempt.stage].name
            remarks.warnings.append(f"the rollback of stage {name} left: {'; '.join(attempt.rolled_back.leftovers)}")
    for name, samples in sorted(history.samples.items()):
        if unread := int(np.count_nonzero(np.isnan(samples.value))):
            remarks.warnings.append(
                f"probe {name} could not be read {unread:,} of {counted(len(samples.at), 'time')}: {samples.error}"
            )


def _judge_records(history: History, remarks: Remarks, steps: stories.Steps | None, *, by_person: bool) -> Effects:
    target = history.target
    if target.invariants or (history.load and (target.effects or target.steps)):
        problems = history.settled.problems if history.settled else ["the run ended before their last reading"]
        remarks.doubts += [f"the system's records had not settled: {problem}" for problem in problems]
    settled = history.settled is not None and not history.settled.problems and not by_person
    ledger = Ledger(history, remarks, settled=settled)
    effects = ledger.effects()
    ledger.evidence(steps)
    judge_invariants(history, remarks, settled=settled)
    return effects.model_copy(update={"horizon": history.settled.horizon if history.settled else None})


def _judge_generator(history: History, remarks: Remarks) -> None:
    jobs, load = history.jobs.counted(), history.load
    lateness = jobs.sent - jobs.due
    late = int(np.count_nonzero(lateness > _LATE))
    if late > 0.01 * len(jobs):
        remarks.warnings.append(
            f"the load generator fell behind: it sent {late:,} of {counted(len(jobs), 'job')} late, by up to "
            f"{seconds(float(np.nanmax(lateness)))}, and that time is part of their latency"
        )
    last = history.jobs.generator == max(history.generators, default=0)
    if history.attempts and (left := int(np.count_nonzero((history.jobs.outcome == ORPHAN) & last))):
        remarks.warnings.append(f"{counted(left, 'job')} had not ended when the run did, and are in no rate")
    if load and load.max_jobs and history.job_count >= load.max_jobs:
        remarks.warnings.append(f"the load ended at its cap of {counted(load.max_jobs, 'job')}")


def _interruptions(history: History) -> list[str]:
    events = [(note.at, note.text) for note in history.notes if note.about == "interruption"]
    for attempt in history.attempts:
        if attempt.lifted and attempt.lifted.why == "interrupted":
            name, detail = history.drill.stages[attempt.stage].name, attempt.lifted.detail
            text = f"attempt {attempt.number} of stage {name} was interrupted{': ' if detail else ''}{detail}"
            events.append((attempt.lifted.at, text))
    for start, end in history.log.gaps():
        events.append((start, f"the load generator was replaced, after a gap of {seconds(end - start)}"))
    said = [text for _, text in sorted(events)]
    # Jobs that were under way when a run ended early are orphans too, and no sign of an interruption.
    replaced = history.jobs.generator < max(history.generators, default=0)
    if orphans := int(np.count_nonzero((history.jobs.outcome == ORPHAN) & replaced)):
        said.append(f"{counted(orphans, 'job')} had no recorded outcome: left out of the rates, with effects counted")
    return said


def _why_it_passed(history: History, remarks: Remarks) -> str:
    drill, target = history.drill, history.target
    facts = {
        "every fault hit": True,
        "every check held": bool(drill.expect) or any(stage.expect for stage in drill.stages),
        "no stop condition fired": bool(drill.stop_when),
        "no effect was repeated or lost": "duplicates" in remarks.measures,
        "no invariant broke": bool(target.invariants),
        "the system recovered": bool(signs_of_recovery(history)),
    }
    return listed([fact for fact, shown in facts.items() if shown])
