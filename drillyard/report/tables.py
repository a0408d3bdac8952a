"""A result's tables, as text cells that each format escapes and lays out in its own way."""

from dataclasses import dataclass

from drillyard.evidence import members
from drillyard.records.result import CheckResult, FaultResult, Result, StageResult, Summary
from drillyard.report import words
from drillyard.report.labels import MEASURES
from drillyard.spec.checks import parse_check
from drillyard.spec.drill import WATCH


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""
    """An interval or a remark, shown smaller or in brackets."""
    outcome: str = ""
    """A verdict, or `untested`. The HTML report colours the cell by it."""

    def __str__(self) -> str:
        return f"{self.text} ({self.aside})" if self.aside else self.text


@dataclass(frozen=True)
class Table:
    head: list[str]
    rows: list[list[Cell]]

    def texts(self) -> list[list[str]]:
        return [self.head, *([str(cell) for cell in row] for row in self.rows)]


def outcome(name: str | None) -> Cell:
    return Cell(words.with_sign(name), outcome=name) if name else Cell("not tested", outcome="untested")


def estimate(summary: Summary, metric: str, *, intervals: bool = True) -> Cell:
    unit = words.unit_of(metric)
    bounds = summary.intervals.get(metric) if intervals else None
    return Cell(words.figure(getattr(summary, metric), unit), words.interval(bounds, unit))


def _cut_short(fault: FaultResult) -> str:
    return f", {fault.cut_short:,} cut short" if fault.cut_short else ""


def _hits(stage: StageResult) -> str:
    kinds = [fault.kind + (f" of {words.seconds(fault.delay)}" if fault.delay else "") for fault in stage.faults]
    return ", ".join(
        f"{kind} ({words.count(fault.hits, 'hit')}{_cut_short(fault)})"
        for kind, fault in zip(kinds, stage.faults, strict=True)
    )


def _summaries(result: Result) -> list[tuple[str, Summary]]:
    baseline: list[tuple[str, Summary]] = [("baseline", result.baseline)] if result.baseline else []
    return baseline + [(stage.name, stage) for stage in result.stages]


def phases(result: Result, *, intervals: bool) -> Table:
    rows = []
    main = _summaries(result)
    placed = [(place - bool(result.baseline), 0, row) for place, row in enumerate(main)]
    placed += [(-2 if it.follows is None else it.follows, 1, (it.name, it)) for it in result.other_rows]
    for *_, (name, summary) in sorted(placed, key=lambda it: it[:2]):
        stage = summary if isinstance(summary, StageResult) else None
        rows.append(
            [
                Cell(name, f"{stage.attempts} attempts" if stage and stage.attempts > 1 else ""),
                Cell(f"{summary.jobs:,}"),
                *(estimate(summary, metric, intervals=intervals) for metric in ("success_rate", "p50", "p95", "p99")),
                Cell(words.seconds(stage.recovery_time if stage else None)),
                Cell(_hits(stage) if stage else words.NOTHING),
            ]
        )
    return Table(["phase", "jobs", "success", "p50", "p95", "p99", "recovery time", "faults"], rows)


def other_metrics(result: Result) -> Table:
    """The metrics of tenants, probes, steps and links, with a row for each metric and a column for each phase."""
    summaries = _summaries(result)
    rows = [
        [Cell(metric), *(Cell(words.figure(s.metrics.get(metric), words.unit_of(metric))) for _, s in summaries)]
        for metric in sorted({metric for _, summary in summaries for metric in summary.metrics if "." in metric})
    ]
    return Table(["metric", *(name for name, _ in summaries)], rows)


def _measured(check: CheckResult) -> Cell:
    unit = words.unit_of(check.check)
    return Cell(words.figure(check.value, unit), words.interval(check.interval, unit))


def _is_relative_to_baseline(check: CheckResult) -> bool:
    try:
        return parse_check(check.check).baseline_factor is not None
    except ValueError:  # Stored by a later release.
        return False


def _remark(check: CheckResult) -> str:
    parts = [check.note] if check.note else []
    if check.threshold is not None and _is_relative_to_baseline(check):
        parts.append(f"in this run, the limit is {words.figure(check.threshold, words.unit_of(check.check))}")
    if check.more_jobs:
        parts.append(f"it would take about {words.count(check.more_jobs, 'more job')} to tell pass from fail")
    return "; ".join(parts)


def check_detail(check: CheckResult) -> str:
    """What was measured for a check and any remark on it, as one line."""
    cell = _measured(check)
    value = "not measured" if check.value is None else f"measured {cell.text}"
    bounds = f" (plausible range: {cell.aside})" if cell.aside else ""
    return "; ".join(filter(None, [value + bounds, _remark(check)]))


def checks(result: Result) -> Table:
    rows = [
        [Cell(check.check, _remark(check)), Cell(check.stage), outcome(check.outcome), _measured(check)]
        for check in result.checks
    ]
    return Table(["check", "stage", "outcome", "measured"], rows)


def case_names(results: list[Result]) -> list[str]:
    """A distinct name for each run: its drill, plus its target or a number where that is needed."""
    several_targets = len({result.target for result in results}) > 1
    names = [f"{result.drill} on {result.target}" if several_targets else result.drill for result in results]
    return [
        f"{name}, run {names[: position + 1].count(name)}" if names.count(name) > 1 else name
        for position, name in enumerate(names)
    ]


def reported_drills(result: Result) -> list[Result]:
    """Harm in an exploration's round of many cases is only a suspicion, so only the runs that confirmed it count."""
    drills = members.drills(result)
    if not any(drill.drill == WATCH for drill in result.runs):
        return drills
    confirming = {finding.run_id for finding in result.findings}
    return [drill for drill in drills if drill.run_id in confirming] or drills[:1]


def matrix(result: Result) -> Table:
    cases = reported_drills(result)
    rows = [
        [Cell(name), outcome(words.verdict(case)), *(outcome(case.measures.get(m)) for m in MEASURES)]
        for name, case in zip(case_names(cases), cases, strict=True)
    ]
    return Table(["drill", "verdict", *(label.heading for label in MEASURES.values())], rows)


def effects(result: Result) -> list[str]:
    """What a reader must know about the final reading of the ledgers, whatever the verdict."""
    found, lines = result.effects, []
    if found.counts and found.horizon:
        lines.append(f"Drillyard waited {words.seconds(found.horizon)} after the last job for late effects.")
    if count := found.counts.get("unacknowledged"):
        lines.append(
            f"{words.count(count, 'job')} had an effect although the caller saw an error, so running them again "
            f"could repeat it: {words.first_few(found.unacknowledged, 3)}"
        )
    return lines


def alerts(result: Result) -> list[tuple[str, list[str]]]:
    """The caveats that a report puts next to its verdict, under their headings."""
    lists = [
        ("Doubts (a run with any of these cannot pass)", result.doubts),
        ("Drillyard itself was interrupted", result.interruptions),
    ]
    return [(title, items) for title, items in lists if items]


def costs(result: Result) -> list[str]:
    if (used := result.model_calls) is None:
        return []
    tokens = "an unknown number of tokens" if used.tokens is None else words.count(used.tokens, "token")
    price = "an unknown price" if used.dollars is None else f"about {words.figure(used.dollars, 'dollars')}"
    cases = f" for {words.count(len(result.coverage), 'case')}" if result.coverage else ""
    others = f"; a recording or a fault answered {used.calls - used.live:,} more" * (used.calls > used.live)
    return [*result.costs, f"{words.count(used.live, 'live model call')}{cases}, with {tokens} at {price}{others}"]


def caveats(result: Result) -> list[tuple[str, list[str]]]:
    """Everything that qualifies a verdict, under headings."""
    lists = [
        *alerts(result),
        ("Cost", costs(result)),
        ("Warnings", result.warnings),
        ("Not checked", result.not_checked),
    ]
    return [(title, items) for title, items in lists if items]
