"""Everything that a report says, before it takes a format. The JSON report is this model."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import get_args

from drillyard.evidence import members
from drillyard.judge.history.run import History
from drillyard.records.result import Finding, Harm, Result
from drillyard.report import tables, words
from drillyard.report.content import plan, remedies
from drillyard.report.content.states import StateMap, state_map
from drillyard.report.story import Story, job_story
from drillyard.report.timeline import Timeline, timeline
from drillyard.spec.model import Model

MOST_STORIES = 100
"""Shared among the drills of a group."""

_MOST_ROWS = 5
_OPENINGS = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "was inconclusive",
    "refused": "was refused",
    "running": "is still running",
}


class Advice(Model):
    run_id: str
    case: str
    finding: Finding
    evidence: list[str]
    suggestion: str
    rerun: str


class Case(Model):
    """One drill of the report."""

    run_id: str
    name: str
    hypothesis: str
    timeline: Timeline | None
    offenders: int
    """How many jobs the result names. Its lists are capped, so there may be more."""
    stories: list[Story]
    offences: dict[str, list[str]]
    """For each job that has a story, the findings that name it."""
    states: StateMap | None
    plan: list[plan.Fact]
    tried: list[str]


class Report(Model):
    format: int = 1
    headline: str
    hypothesis: str
    cleanup: str
    findings: list[Advice]
    """Of all cases, in order of harm."""
    cases: list[Case]
    boundary: str = plan.BOUNDARY
    result: Result

    @property
    def pairs(self) -> list[tuple[Case, Result]]:
        results = {result.run_id: result for result in members.drills(self.result)}
        return [(case, results[case.run_id]) for case in self.cases]


def _of_several_targets(result: Result) -> bool:
    return len({run.target for run in result.runs}) > 1


def headline(result: Result) -> str:
    target = f" on {result.target}" if result.target and not _of_several_targets(result) else ""
    stopped = "was stopped, and " if result.status == "stopped" else ""
    reason = f": {result.reason}" if result.reason else ""
    return words.sentence(f"{result.drill}{target} {stopped}{_OPENINGS[words.verdict(result)]}{reason}")


def _violations(history: History, name: str) -> list[str]:
    readings = [it for it in history.readings("invariants", name) if it.violations and it.reading != "baseline"]
    rows = readings[-1].violations[:_MOST_ROWS] if readings else []
    return [words.cut("row: " + ", ".join(f"{column} = {cell}" for column, cell in row.items())) for row in rows]


def _evidence(finding: Finding, history: History, result: Result) -> list[str]:
    found = _violations(history, finding.subject) if finding.kind == "invariant" else []
    if finding.jobs:
        found.append(f"job{'s' * (len(finding.jobs) > 1)} {words.some(finding.jobs)}")
    if finding.kind in ("duplicate", "omission", "partial") and result.effects.horizon is not None:
        found.append(f"read from the system's own records {words.seconds(result.effects.horizon)} after the load ended")
    for check in result.checks:
        if (check.stage, check.check) == (finding.stage, finding.subject) and check.value is not None:
            found.append("; ".join(filter(None, [f"measured {tables.measured(check)}", tables.remark(check)])))
    for stage in result.stages:
        if finding.stage in (None, stage.name):
            hits = (
                f"{fault.kind} on {fault.on or 'the target'}, {words.count(fault.hits, 'hit')}"
                for fault in stage.faults
            )
            found.append(f"stage {stage.name}: {'; '.join(hits)}")
    return found


def _offenders(result: Result) -> list[str]:
    """Taken from each finding in turn, so that the first stories cover them all."""
    turns = zip_longest(*(finding.jobs for finding in result.findings))
    return list(dict.fromkeys(job for turn in turns for job in turn if job))


def _offences(result: Result, job: str) -> list[str]:
    named = [finding for finding in result.findings if job in finding.jobs]
    return list(dict.fromkeys(f"{finding.kind.replace('_', ' ')} {finding.subject}".strip() for finding in named))


def _of_the_group(result: Result, histories: Mapping[str, History]) -> list[Advice]:
    """What no one drill shows: a check that fails across repeats, or a regression."""
    known = {(finding.kind, finding.subject) for drill in members.drills(result) for finding in drill.findings}
    history = next((history for history in histories.values() if history.is_open), None)
    return [
        Advice(
            run_id=result.run_id,
            case="all runs",
            finding=finding,
            evidence=_evidence(finding, history, result),
            suggestion=remedies.remedy(finding, history.drill),
            rerun=plan.rerun(history, history.opened.seed),
        )
        for finding in result.findings
        if history and (finding.kind, finding.subject) not in known
    ]


def build(result: Result, histories: Mapping[str, History]) -> Report:
    """`histories` are by run id. A drill that has none appears in the matrix alone."""
    drills = members.drills(result)
    stories = max(MOST_STORIES // max(sum(bool(_offenders(drill)) for drill in drills), 1), 1)
    cases, findings = [], []
    for name, drill in zip(tables.case_names(drills), drills, strict=True):
        history = histories.get(drill.run_id)
        if history is None or not history.is_open:
            continue
        offenders = _offenders(drill)
        cases.append(
            Case(
                run_id=drill.run_id,
                name=name,
                hypothesis=history.drill.hypothesis,
                timeline=timeline(history, drill),
                offenders=len(offenders),
                stories=[job_story(history, job).abridged() for job in offenders[:stories]],
                offences={job: _offences(drill, job) for job in offenders[:stories]},
                states=state_map(history),
                plan=plan.facts(history, drill),
                tried=plan.tried(history),
            )
        )
        findings += [
            Advice(
                run_id=drill.run_id,
                case=name,
                finding=finding,
                evidence=_evidence(finding, history, drill),
                suggestion=remedies.remedy(finding, history.drill),
                rerun=plan.rerun(history, history.opened.seed),
            )
            for finding in drill.findings
        ]
    findings += _of_the_group(result, histories)
    findings.sort(key=lambda advice: get_args(Harm).index(advice.finding.kind))
    hypotheses = {case.hypothesis for case in cases}
    return Report(
        headline=headline(result),
        hypothesis=hypotheses.pop() if len(hypotheses) == 1 else "",
        cleanup=words.cleanup(result),
        findings=findings,
        cases=cases,
        result=result,
    )
