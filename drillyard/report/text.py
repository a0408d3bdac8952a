"""A result for the terminal. The lines are plain text: print them with Rich's markup off."""

from rich.cells import cell_len

from drillyard.records.result import Result
from drillyard.report import tables, words

_MOST_FINDINGS = 10


def columns(table: tables.Table) -> list[str]:
    if not table.rows:
        return []
    rows = [[words.plain(cell) for cell in row] for row in table.texts()]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)] for row in rows)
    return [f"  {'  '.join(row)}".rstrip() for row in padded]


def paragraphs(blocks: list[list[str]]) -> list[str]:
    return [words.plain(line) for block in blocks if block for line in (*block, "")][:-1]


def _checks(result: Result) -> list[str]:
    found = []
    for check in result.checks:
        measured = "" if check.value is None else f": {tables.measured(check)}"
        remark = f"; {remark}" if (remark := tables.remark(check)) else ""
        stage = f"{check.stage}: " if check.stage else ""
        found.append(f"  {words.marked(check.outcome)}  {stage}{check.check}{measured}{remark}")
    return found


def _findings(result: Result) -> list[str]:
    found = ["Findings, worst first:"] if result.findings else []
    for finding in result.findings[:_MOST_FINDINGS]:
        found.append(f"  - {finding.text}")
        if finding.jobs:
            found.append(f"    jobs: {words.some(finding.jobs, 3)}")
    if len(result.findings) > _MOST_FINDINGS:
        found.append(f"  and {len(result.findings) - _MOST_FINDINGS} more, which the report lists")
    job = next((finding.jobs[0] for finding in result.findings if finding.jobs), None)
    if job and result.kind == "drill":
        found.append(f"One job's story: drillyard show {result.run_id} --job {job}")
    return found


def lines(result: Result) -> list[str]:
    title = f"{result.drill} on {result.target}" if result.target else result.drill
    stopped = ", stopped" if result.status == "stopped" else ""
    blocks = [
        [f"{title} (run {result.run_id}{stopped})"],
        columns(tables.phases(result, intervals=False)),
        columns(tables.matrix(result)) if result.runs else [],
        _checks(result),
        _findings(result),
        *([f"{heading}:", *(f"  - {item}" for item in items)] for heading, items in tables.caveats(result)),
        # Last, because the end is what stays on the screen.
        [words.verdict(result).upper() + (f": {result.reason}" if result.reason else ""), words.cleanup(result)],
    ]
    return paragraphs(blocks)
