"""Everything that a report says, before it takes a format. The JSON report is this model."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import get_args

from drillyard.evidence import members
from drillyard.judge.history.run import History
from drillyard.records.result import Finding, Harm, Result
from drillyard.report import tables, words
from drillyard.report.content import findings, plan
from drillyard.report.content.states import StateMap, state_map
from drillyard.report.labels import VERDICTS
from drillyard.report.sequence import Sequence, job_sequence
from drillyard.report.story import Story, job_story
from drillyard.report.timeline import Timeline, timeline
from drillyard.spec.model import Model

MAX_STORIES = 100
"""Shared among the drills of a group."""

_MAX_ROWS = 5
_MAX_SEQUENCES = 3


class Advice(Model):
    """A finding with its evidence and what to do about it."""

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
    has_ledgers: bool
    offenders: int
    """How many jobs the result names. Its lists are capped, so there may be more."""
    stories: list[Story]
    sequences: dict[str, Sequence]
    """The first few of those jobs, as diagrams."""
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
    """From all cases, worst first."""
    cases: list[Case]
    boundary: str = plan.BOUNDARY
    result: Result

    @property
    def pairs(self) -> list[tuple[Case, Result]]:
        results = {result.run_id: result for result in members.drills(self.result)}
        return [(case, results[case.run_id]) for case in self.cases]


def _has_several_targets(result: Result) -> bool:
    return len({run.target for run in result.runs}) > 1


def headline(result: Result) -> str:
    target = f" on {result.target}" if result.target and not _has_several_targets(result) else ""
    stopped = "was stopped, and " if result.status == "stopped" else ""
    reason = f": {result.reason}" if result.reason else ""
    return words.sentence(f"{result.drill}{target} {stopped}{VERDICTS[words.verdict(result)].headline}{reason}")


def _invariant_rows(history: History, name: str) -> list[str]:
    readings = [it for it in history.readings("invariants", name) if it.violations and it.reading != "baseline"]
    rows = readings[-1].violations[:_MAX_ROWS] if readings else []
    cells = (", ".join(f"{column} = {cell}" for column, cell in row.items()) for row in rows)
    return [f"Row that breaks the invariant: {words.truncate(row)}" for row in cells]


def _evidence(finding: Finding, history: History, result: Result) -> list[str]:
    kind = findings.FINDING_KINDS[finding.kind]
    found = _invariant_rows(history, finding.subject) if kind.from_invariant_rows else []
    if finding.jobs:
        found.append(f"Affected job{'s' * (len(finding.jobs) > 1)}: {words.first_few(finding.jobs)}")
    if kind.from_ledgers and history.target.ledgers and result.effects.horizon is not None:
        found.append(f"The system's own records were read {words.seconds(result.effects.horizon)} after the load ended")
    for check in result.checks:
        if (check.stage, check.check) == (finding.stage, finding.subject) and check.value is not None:
            found.append(f"Check {check.check}: {tables.check_detail(check)}")
    for stage in result.stages:
        if finding.stage in (None, stage.name):
            hits = (f"{it.kind} on {it.on or 'the target'} ({words.count(it.hits, 'hit')})" for it in stage.faults)
            found.append(f"Faults in stage {stage.name}: {'; '.join(hits)}")
    return found


def _advice(finding: Finding, case: str, history: History, result: Result) -> Advice:
    return Advice(
        run_id=result.run_id,
        case=case,
        finding=finding,
        evidence=_evidence(finding, history, result),
        suggestion=findings.remedy(finding, findings.causes(finding, history)),
        rerun=plan.rerun(history, history.opened.seed),
    )


def _with_story(advice: Advice, told: Finding | None) -> Advice:
    """A story's last line is the remedy, which the advice has already."""
    return advice.model_copy(update={"evidence": [*told.story[:-1], *advice.evidence]}) if told else advice


def _affected_jobs(result: Result) -> list[str]:
    """Takes one job from each finding in turn, so that the first few stories cover every finding."""
    turns = zip_longest(*(finding.jobs for finding in result.findings))
    return list(dict.fromkeys(job for turn in turns for job in turn if job))


def _findings_about(result: Result, job: str) -> list[str]:
    named = [finding for finding in result.findings if job in finding.jobs]
    return list(dict.fromkeys(": ".join(filter(None, [findings.label(it), it.subject])) for it in named))


def _group_advice(result: Result, histories: Mapping[str, History]) -> list[Advice]:
    """For findings that belong to no single drill: a check that fails across repeats, or a regression."""
    known = {(finding.kind, finding.subject) for drill in members.drills(result) for finding in drill.findings}
    history = next((history for history in histories.values() if history.is_open), None)
    return [
        _advice(finding, "all runs", history, result)
        for finding in result.findings
        if history and (finding.kind, finding.subject) not in known
    ]


def build(result: Result, histories: Mapping[str, History]) -> Report:
    """`histories` are by run id. A drill that has no history appears only in the recovery matrix."""
    drills = tables.reported_drills(result)
    told = {(it.run_id, it.kind): it for it in result.findings if it.story}
    stories = max(MAX_STORIES // max(sum(bool(_affected_jobs(drill)) for drill in drills), 1), 1)
    cases, advice = [], []
    for name, drill in zip(tables.case_names(drills), drills, strict=True):
        history = histories.get(drill.run_id)
        if history is None or not history.is_open:
            continue
        affected = _affected_jobs(drill)
        whole = [job_story(history, job) for job in affected[:stories]]
        cases.append(
            Case(
                run_id=drill.run_id,
                name=name,
                hypothesis=history.drill.hypothesis,
                timeline=timeline(history, drill),
                has_ledgers=bool(history.target.ledgers),
                offenders=len(affected),
                stories=[story.abridged() for story in whole],
                sequences={it.job_id: job_sequence(history, it, drill.findings) for it in whole[:_MAX_SEQUENCES]},
                offences={job: _findings_about(drill, job) for job in affected[:stories]},
                states=state_map(history),
                plan=plan.facts(history, drill),
                tried=plan.tried(history),
            )
        )
        advice += [_advice(finding, name, history, drill) for finding in drill.findings]
    advice += [] if told else _group_advice(result, histories)
    advice = [_with_story(it, told.get((it.run_id, it.finding.kind))) for it in advice]
    advice.sort(key=lambda it: get_args(Harm).index(it.finding.kind))
    hypotheses = {case.hypothesis for case in cases}
    return Report(
        headline=headline(result),
        hypothesis=hypotheses.pop() if len(hypotheses) == 1 else "",
        cleanup=words.cleanup(result),
        findings=advice,
        cases=cases,
        result=result,
    )
