"""A recurring drill over its runs, and since when each finding has been there."""

from collections.abc import Sequence
from datetime import datetime

from drillyard.evidence import members
from drillyard.records.result import Finding, Measure, Result
from drillyard.report import tables, text, words
from drillyard.report.tables import Cell, Table
from drillyard.spec.drill import WATCH
from drillyard.spec.model import Model

_MEASURES: dict[str, Measure] = {
    "duplicate": "duplicates",
    "omission": "omissions",
    "partial": "state",
    "invariant": "state",
    "no_recovery": "recovery",
}


class Point(Model):
    """One run. Each figure is that of its worst stage."""

    run_id: str
    started: datetime | None
    labels: dict[str, str]
    verdict: str
    success_rate: float | None
    p95: float | None
    recovery_time: float | None

    @property
    def name(self) -> str:
        labels = "".join(f", {key}={value}" for key, value in self.labels.items())
        return f"run {self.run_id} ({words.timestamp(self.started)}{labels})"


class Streak(Model):
    """The latest series of runs that had one finding. A run that could not tell neither ends nor lengthens it."""

    finding: str
    since: Point
    runs: int
    last_absent: Point | None
    """The last run before the series that showed the finding to be absent."""
    gone_since: Point | None

    def __str__(self) -> str:
        if self.gone_since:
            return (
                f"{self.finding}: gone since {self.gone_since.name}; "
                f"before that it was found in {words.count(self.runs, 'run')}"
            )
        before = (
            f"last absent in {self.last_absent.name}"
            if self.last_absent
            else "no earlier run in this list shows that it was absent"
        )
        return f"{self.finding}: found in {words.count(self.runs, 'run')}, starting with {self.since.name}; {before}"


class Trend(Model):
    drill: str
    target: str
    points: list[Point]
    """Oldest first."""
    streaks: list[Streak]

    @property
    def title(self) -> str:
        passed = sum(point.verdict == "pass" for point in self.points)
        return f"{self.drill} on {self.target}: {passed} of {words.count(len(self.points), 'run')} passed"

    def remarks(self) -> list[str]:
        return [str(streak) for streak in self.streaks] or ["No run has a finding."]

    def table(self) -> Table:
        rows = [
            [
                Cell(point.run_id),
                Cell(words.timestamp(point.started)),
                tables.outcome(point.verdict),
                Cell(words.share(point.success_rate)),
                Cell(words.seconds(point.p95)),
                Cell(words.seconds(point.recovery_time)),
                Cell(", ".join(f"{key}={value}" for key, value in point.labels.items())),
            ]
            for point in self.points
        ]
        return Table(["run", "started", "verdict", "success", "p95", "recovery", "labels"], rows)

    def lines(self) -> list[str]:
        return [words.printable(line) for line in (self.title, "", *text.columns(self.table()), "", *self.remarks())]


def _judged(result: Result) -> list[Result]:
    """An exploration chooses other drills each time, and only its own findings are confirmed."""
    return [result] if any(run.drill == WATCH for run in result.runs) else members.drills(result)


def _point(result: Result) -> Point:
    stages = [stage for drill in _judged(result) for stage in drill.stages]
    recoveries = [stage.recovery_time for stage in stages]
    return Point(
        run_id=result.run_id,
        started=result.started,
        labels=result.labels,
        verdict=words.verdict(result),
        success_rate=min((stage.success_rate for stage in stages if stage.success_rate is not None), default=None),
        p95=max((stage.p95 for stage in stages if stage.p95 is not None), default=None),
        # A stage that did not recover is the worst, and has no figure.
        recovery_time=None if None in recoveries else max((it or 0.0 for it in recoveries), default=None),
    )


def _name(finding: Finding) -> str:
    kind, subject, stage = finding.identity
    return f"{kind.replace('_', ' ')} {subject}".strip() + (f" in stage {stage}" if stage else "")


def _shows_absent(drill: Result, finding: Finding) -> bool:
    if finding.kind in _MEASURES:
        return drill.measures.get(_MEASURES[finding.kind]) == "pass" and not drill.doubts
    if finding.kind == "check":
        same = [it for it in drill.checks if (it.stage, it.check) == (finding.stage, finding.subject)]
        return any(check.outcome == "pass" for check in same)
    return drill.verdict == "pass"


def _streak(drill: str, finding: Finding, results: Sequence[Result], points: list[Point]) -> Streak:
    name = _name(finding)
    seen_in: list[Point] = []
    absent = before = gone = None
    for result, point in zip(results, points, strict=True):
        same = [member for member in _judged(result) if member.drill == drill]
        if any(found.identity == finding.identity for member in same for found in member.findings):
            if gone or not seen_in:
                seen_in, before, gone = [], absent, None
            seen_in.append(point)
        elif same and all(_shows_absent(member, finding) for member in same):
            absent, gone = point, gone or point
    title = name if drill == results[0].drill else f"{drill}: {name}"
    return Streak(finding=title, since=seen_in[0], runs=len(seen_in), last_absent=before, gone_since=gone)


def _trend(results: Sequence[Result]) -> Trend:
    points = [_point(result) for result in results]
    findings = {
        (drill.drill, finding.identity): finding
        for result in reversed(results)
        for drill in _judged(result)
        for finding in drill.findings
    }
    streaks = [_streak(drill, finding, results, points) for (drill, _), finding in findings.items()]
    streaks.sort(key=lambda streak: streak.gone_since is not None)
    return Trend(drill=results[0].drill, target=results[0].target, points=points, streaks=streaks)


def trends(results: Sequence[Result]) -> list[Trend]:
    """One for each target, from the runs of one drill or suite, oldest first."""
    listed = {result.run_id for result in results}
    # A repeat and its members are listed under one name. The members are the runs, unless only the whole regressed.
    regressed = [it for it in results if any(finding.kind == "regression" for finding in it.findings)]
    listed -= (replaced := {member.run_id for it in regressed for member in it.runs})
    ended = [it for it in results if it.status != "running" and it.run_id not in replaced]
    runs = [it for it in ended if not any(run.run_id in listed for run in it.runs)]
    return [_trend([it for it in runs if it.target == target]) for target in dict.fromkeys(it.target for it in runs)]
