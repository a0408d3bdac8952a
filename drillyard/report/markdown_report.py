"""The full report as Markdown, with tables in place of the charts."""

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
    text = words.printable(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


def _events(timeline: Timeline) -> Table:
    events = [(mark.at, mark.text) for mark in timeline.stops + timeline.recoveries]
    for phase in timeline.phases:
        faults = f": {', '.join(phase.faults)}" if phase.faults else ""
        events += [(phase.start, f"{phase.name} began{faults}"), (phase.end, f"{phase.name} ended")]
    if (jobs := timeline.jobs) and any(jobs.slowest):
        latency, position = max((value, position) for position, value in enumerate(jobs.slowest) if value)
        events.append((position * jobs.width, f"the slowest job started; it took {words.seconds(latency)}"))
    events.sort(key=lambda event: (event[0], event[1] == "recovered"))
    return Table(["time", "event"], [[Cell(f"{at:.1f} s"), Cell(text)] for at, text in events])


def _timeline(case: Case, result: Result) -> Iterator[str]:
    yield table(_events(case.timeline)) if case.timeline else captions.NO_TIMELINE
    yield table(tables.phases(result, intervals=True))
    yield table(tables.checks(result))
    yield table(tables.other_metrics(result))


def _stories(case: Case, result: Result) -> Iterator[str]:
    yield escape(captions.effects(case, result))
    for story in case.stories:
        yield f"**{escape(story.job_id)}**: {escape(', '.join(case.offences[story.job_id]))}; {escape(story.caption)}"
        yield table(Table(["time", "event"], [[Cell(event.when), Cell(event.text)] for event in story.events]))


def _states(case: Case, _: Result) -> Iterator[str]:
    yield table(captions.state_table(case.states)) if case.states else captions.NO_JOBS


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
        yield f"To run it again:\n\n{_code(advice.rerun)}" if advice.rerun else ""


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
    return join(
        [
            f"# {words.with_sign(words.verdict(result))}: {escape(result.drill)}",
            escape(report.headline),
            f"Hypothesis: {escape(report.hypothesis)}" if report.hypothesis else "",
            escape(report.cleanup),
            *(f"**{label}**\n\n{bullets(lines)}" for label, lines in tables.alerts(result)),
            "## Timeline",
            captions.PHASES,
            *([table(tables.phases(result, intervals=True)), table(tables.checks(result))] if group else []),
            *timelines,
            "## Findings, worst first",
            *_findings(report),
            "## What happened to each affected job",
            *stories,
            "## State map: how far the jobs got",
            *states,
            "## Recovery matrix: what passed and what failed",
            table(tables.matrix(result)),
            bullets(captions.MATRIX),
            "## What was run",
            *plans,
            "## What this report does and does not show",
            report.boundary,
            *(f"**{label}**\n\n{bullets(lines)}" for label, lines in captions.coverage(report)),
        ]
    )
