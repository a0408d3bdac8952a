"""From a run's history to its result."""

from datetime import UTC, datetime

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.registry import Statements, run_checkers
from drillyard.judge.checkers.statements import BaselineFigures, Caveat, Cost, Interruption, JobsSent, Warn
from drillyard.judge.groups import effects_together
from drillyard.judge.history import models
from drillyard.judge.history.answers import judged_by_a_check
from drillyard.judge.history.run import History
from drillyard.judge.metrics.phase import signs_of_recovery, watchable
from drillyard.judge.plan import not_checked, setup
from drillyard.judge.wording import counted, listed
from drillyard.records.result import (
    ONLY_WATCHED,
    CheckResult,
    Effects,
    Finding,
    OtherRow,
    Result,
    StageResult,
    Verdict,
    by_harm,
)


def judge(history: History) -> Result:
    opened, closed, drill = history.opened, history.closed, history.drill
    run = Analysis(history)
    said = run_checkers(run)
    findings = by_harm(said.of(Finding))
    doubts = _doubts(run, said) if closed else []
    verdict: Verdict = "fail" if findings else "inconclusive" if doubts else "pass"
    caveats = list(dict.fromkeys(it.text for it in said.of(Caveat)))
    refusals = [it.detail for it in (*(each.lifted for each in history.attempts), closed) if it and it.why == "refused"]
    if closed and refusals and not run.any_injected:
        verdict, findings, doubts, reason = "refused", [], [], refusals[0] or "the run was refused"
    else:
        reason = findings[0].text if findings else doubts[0] if doubts else _why_it_passed(history, said, caveats)
    halted = run.stopped_by_rule or run.stopped_by_person or (closed is not None and closed.why == "broken")
    return Result(
        run_id=opened.run_id,
        drill=drill.name,
        target=drill.target_name,
        status="running" if not closed else "stopped" if halted else "finished",
        verdict=verdict if closed else None,
        cleanup="confirmed" if closed and not closed.leftovers else "unconfirmed",
        reason=reason if closed else "",
        jobs=next((it.count for it in said.of(JobsSent)), None),
        other_rows=said.of(OtherRow),
        baseline=next((it.summary for it in said.of(BaselineFigures)), None),
        stages=said.of(StageResult),
        effects=effects_together(said.of(Effects)),
        checks=said.of(CheckResult),
        findings=findings,
        doubts=doubts,
        measures=said.measures,
        not_checked=not_checked(drill, history.target),
        model_calls=models.totals(history),
        costs=[it.text for it in said.of(Cost)],
        warnings=list(dict.fromkeys([*(it.text for it in said.of(Warn)), *(() if verdict == "pass" else caveats)])),
        interruptions=[it.text for it in said.of(Interruption)],
        leftovers=closed.leftovers if closed else [],
        setup=setup(drill),
        seed=opened.seed,
        labels=opened.labels,
        started=datetime.fromtimestamp(opened.at, UTC),
        ended=datetime.fromtimestamp(closed.at, UTC) if closed else None,
    )


def _doubts(run: Analysis, said: Statements) -> list[str]:
    history = run.history
    root_causes = [] if run.any_injected else [doubt.text for doubt in said.doubts if doubt.root_cause]
    doubts = [doubt.text for doubt in said.doubts]
    answers = history.target.job is not None and history.target.job.answer is not None
    if not history.drill.stages:
        doubts.append(ONLY_WATCHED)
    elif not (said.measures or said.of(CheckResult) or answers or watchable(history, history.drill.stop_when)):
        doubts.append(
            "the drill checks nothing, so it cannot pass: add a check to `expect`, or `effects` to the target"
        )
    return list(dict.fromkeys(root_causes or doubts))


def _why_it_passed(history: History, said: Statements, caveats: list[str]) -> str:
    drill, target = history.drill, history.target
    facts = {
        "every fault took effect": True,
        "every check passed": bool(drill.expect) or any(stage.expect for stage in drill.stages),
        "no stop condition fired": bool(drill.stop_when),
        "no effect was duplicated or lost": "duplicates" in said.measures,
        "every answer was right": bool(target.job and target.job.answer) and not judged_by_a_check(history),
        "no invariant was broken": bool(target.invariants),
        "the system recovered": bool(signs_of_recovery(history)),
    }
    if count := sum(it.counts.get("unacknowledged", 0) for it in said.of(Effects)):
        caveats = [f"{counted(count, 'job')} had an effect although the caller saw an error", *caveats]
    return listed([fact for fact, shown in facts.items() if shown]) + (f"; but {'; '.join(caveats)}" if caveats else "")
