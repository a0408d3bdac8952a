"""A result for the terminal. The lines are plain text: print them with Rich's markup off."""

from collections import Counter

from rich.cells import cell_len

from drillyard.records.result import CheckResult, Result
from drillyard.report import tables, words
from drillyard.report.content.findings import label

_MAX_FINDINGS = 10
_MAX_CASES, _ALL_CASES_UP_TO = 40, 20


def columns(table: tables.Table) -> list[str]:
    if not table.rows:
        return []
    rows = [[words.printable(cell) for cell in row] for row in table.texts()]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)] for row in rows)
    return [f"  {'  '.join(row)}".rstrip() for row in padded]


def paragraphs(blocks: list[list[str]]) -> list[str]:
    return [words.printable(line) for block in blocks if block for line in (*block, "")][:-1]


def _check(check: CheckResult) -> str:
    stage = f" in stage {check.stage}" if check.stage else ""
    return f"  {words.with_sign(check.outcome)}  {check.check}{stage}: {tables.check_detail(check)}"


def _findings(result: Result) -> list[str]:
    found = ["Findings, worst first:"] if result.findings else []
    for finding in result.findings[:_MAX_FINDINGS]:
        found.append(f"  - {f'{label(finding)}: {finding.stage}' if finding.story else finding.text}")
        found += [f"    {line}" for line in finding.story]
        if finding.story:
            found += [
                f"    Evidence: drillyard show {finding.run_id}{''.join(f' --job {it}' for it in finding.jobs[:1])}"
            ]
        elif finding.jobs:
            found.append(f"    affected jobs: {words.first_few(finding.jobs, 3)}")
    if len(result.findings) > _MAX_FINDINGS:
        found.append(f"  and {len(result.findings) - _MAX_FINDINGS} more, which `drillyard report` lists")
    if (alike := sum(case.outcome == "failed" for case in result.coverage) - len(result.findings)) > 0 and any(
        finding.story for finding in result.findings
    ):
        found.append(f"  {words.count(alike, 'other case')} did the same harm for the same reason.")
    job = next((finding.jobs[0] for finding in result.findings if finding.jobs), None)
    if job and result.kind == "drill":
        found.append(f"To see what happened to one of these jobs: drillyard show {result.run_id} --job {job}")
    return found


def _cases(result: Result) -> list[str]:
    """If there are many, only those that did not hold."""
    many = len(result.coverage) > _ALL_CASES_UP_TO
    shown = [case for case in result.coverage if not (many and case.outcome == "held")][:_MAX_CASES]
    rest = Counter(case.outcome.replace("_", " ") for case in result.coverage if case not in shown)
    found = [f"  {case.outcome.replace('_', ' '):11}  {case.case}" for case in shown]
    return found + [f"  {outcome:11}  {words.count(count, 'more case')}" for outcome, count in rest.items()]


def lines(result: Result) -> list[str]:
    title = f"{result.drill} on {result.target}" if result.target else result.drill
    stopped = ", stopped" if result.status == "stopped" else ""
    blocks = [
        [f"{title} (run {result.run_id}{stopped})"],
        columns(tables.phases(result, intervals=False)),
        _cases(result) if result.kind == "exploration" else columns(tables.matrix(result)) if result.runs else [],
        [_check(check) for check in result.checks],
        _findings(result),
        tables.effects(result),
        *([f"{heading}:", *(f"  - {item}" for item in items)] for heading, items in tables.caveats(result)),
        # Last, because the end is what stays on the screen.
        [words.verdict(result).upper() + (f": {result.reason}" if result.reason else ""), words.cleanup(result)],
    ]
    return paragraphs(blocks)
