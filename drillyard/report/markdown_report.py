"""The whole report as Markdown. Tables stand where the HTML report has charts."""

import re
from collections.abc import Iterator

from drillyard.records.result import Result
from drillyard.report import tables, words
from drillyard.report.content import captions
from drillyard.report.content.document import Case, Report
from drillyard.report.markdown import bullets, escape, join, table
from drillyard.report.tables import Cell, Table
from drillyard.report.timeline import Timeline


def _code(text: str) -> str:
    text = words.plain(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


def _events(timeline: Timeline) -> Table:
    events = [(mark.at, mark.text) for mark in timeline.stops + timeline.recoveries]
    for phase in timeline.phases:
        faults = f": {', '.join(phase.faults)}" if phase.faults else ""
        events += [(phase.start, f"{phase.name} began{faults}"), (phase.end, f"{phase.name} ended")]
    if (jobs := timeline.jobs) and any(jobs.slowest):
        latency, position = max((value, position) for position, value in enumerate(jobs.slowest) if value)
        events.append((position * jobs.width, f"the slowest job was due: {words.seconds(latency)}"))
    events.sort(key=lambda event: (event[0], event[1] == "recovered"))
    return Table(["time", "event"], [[Cell(f"{at:.1f} s"), Cell(text)] for at, text in events])


def _timeline(case: Case, result: Result) -> Iterator[str]:
    yield table(_events(case.timeline)) if case.timeline else "The run ended before its baseline began."
    yield table(tables.phases(result, intervals=True))
    yield table(tables.checks(result))
    yield table(tables.other_metrics(result))


def _stories(case: Case, result: Result) -> Iterator[str]:
    yield escape(captions.effects(case, result))
    for story in case.stories:
        yield f"**{escape(story.job_id)}**: {escape(', '.join(case.offences[story.job_id]))}; {escape(story.caption)}"
        yield table(Table(["time", "event"], [[Cell(event.when), Cell(event.text)] for event in story.events]))


def _states(case: Case, _: Result) -> Iterator[str]:
    yield table(captions.state_table(case.states)) if case.states else "No job was sent."


def _plan(case: Case, _: Result) -> Iterator[str]:
    yield bullets(f"{fact.label}: {'; '.join(fact.lines)}" for fact in case.plan)


def _findings(report: Report) -> Iterator[str]:
    if not report.findings:
        yield captions.no_findings(report.result)
    for advice in report.findings:
        case = "" if report.result.kind == "drill" else f"{advice.case}: "
        yield f"### {escape(case + advice.finding.text)}"
        yield bullets(advice.evidence)
        yield f"Suggestion: {escape(advice.suggestion)}"
        yield _code(advice.rerun) if advice.rerun else ""


def report_text(report: Report) -> str:
    result, group = report.result, report.result.kind != "drill"
    timelines, stories, states, plans = (
        [
            block
            for case, drill in report.pairs
            for block in (f"### {escape(case.name)}" if group else "", *section(case, drill))
        ]
        for section in (_timeline, _stories, _states, _plan)
    )
    doubts = [("In doubt", result.doubts), ("Drillyard itself was interrupted", result.interruptions)]
    return join(
        [
            f"# {words.marked(words.verdict(result))}: {escape(result.drill)}",
            escape(report.headline),
            f"Hypothesis: {escape(report.hypothesis)}" if report.hypothesis else "",
            escape(report.cleanup),
            *(f"**{label}**\n\n{bullets(lines)}" for label, lines in doubts if lines),
            "## Timeline",
            *([table(tables.phases(result, intervals=True)), table(tables.checks(result))] if group else []),
            *timelines,
            "## Findings, worst first",
            *_findings(report),
            "## Effects, job by job",
            *stories,
            "## State map",
            *states,
            "## Recovery matrix",
            table(tables.matrix(result)),
            captions.MATRIX,
            "## The plan as run",
            *plans,
            "## What this does and does not show",
            report.boundary,
            *(f"**{label}**\n\n{bullets(lines)}" for label, lines in captions.limits(report)),
        ]
    )
