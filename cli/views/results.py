"""One result in full, and many as a table."""

from collections.abc import Sequence

from drillyard.cli.views.json_output import print_json
from drillyard.records.result import Result
from drillyard.report import text, words
from drillyard.report.tables import Cell, Table
from drillyard.system.terminal import print_out


def print_result(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print_out(text.lines(result))


def print_run_table(results: Sequence[Result]) -> None:
    """A reason can be long, so it stands on a line of its own under its run."""
    rows = []
    for result in results:
        labels = " ".join(f"{key}={value}" for key, value in result.labels.items())
        row = (result.run_id, words.timestamp(result.started), result.drill, result.target, _outcome(result), labels)
        rows.append([Cell(each) for each in row])
    head, *lines = text.columns(Table(["RUN", "STARTED", "DRILL", "TARGET", "VERDICT", "LABELS"], rows))
    print_out([head[2:]])
    for line, result in zip(lines, results, strict=True):
        print_out([line[2:], *[f"    {words.truncate(words.printable(result.reason))}"] * bool(result.reason)])


def _outcome(result: Result) -> str:
    stopped = ", stopped" if result.status == "stopped" else ""
    return words.verdict(result) + stopped + (", CLEANUP UNCONFIRMED" if result.exit_code == 4 else "")
