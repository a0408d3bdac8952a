"""A comparison of two runs, as a table and remarks."""

from drillyard.judge.comparison import Change, Comparison
from drillyard.records.result import Result
from drillyard.report import text, words
from drillyard.report.tables import Cell, Table

_HOW_TO_READ = "Brackets give a figure's plausible range. It is never marked better or worse if its two ranges overlap."
NO_REGRESSION = "No regression was found: the second run has no new finding, and no figure is clearly worse."


def _row(change: Change, *, name_drill: bool) -> list[Cell]:
    sides = ((change.before, change.before_interval), (change.after, change.after_interval))
    return [
        Cell(f"{change.drill}: {change.stage}" if name_drill else change.stage),
        Cell(change.metric),
        *(Cell(words.figure(value, change.unit), words.interval(bounds, change.unit)) for value, bounds in sides),
        Cell("" if change.direction == "unclear" else change.direction),
    ]


def table(comparison: Comparison) -> Table:
    several = len({change.drill for change in comparison.changes}) > 1
    rows = [_row(change, name_drill=several) for change in comparison.changes]
    return Table(["phase", "metric", "before", "after", "change"], rows)


def remarks(comparison: Comparison) -> list[tuple[str, list[str]]]:
    lists = [
        ("WARNING: these runs are not comparable", comparison.not_comparable),
        ("Fixed since the first run", [finding.text for finding in comparison.mended]),
        ("Regressions (worse in the second run)", [finding.text for finding in comparison.regressions]),
    ]
    return [(title, items) for title, items in lists if items]


def lines(comparison: Comparison, before: Result, after: Result) -> list[str]:
    blocks = [
        [
            f"{side:<7} {run.run_id}, {run.drill} on {run.target}: {words.verdict(run)}; {run.reason}"
            for side, run in (("Before", before), ("After", after))
        ],
        text.columns(table(comparison)),
        [_HOW_TO_READ] if comparison.changes else [],
        *([f"{title}:", *(f"  - {item}" for item in items)] for title, items in remarks(comparison)),
        [] if comparison.regressions or comparison.not_comparable else [NO_REGRESSION],
    ]
    return text.paragraphs(blocks)
