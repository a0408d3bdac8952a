"""GitHub's Markdown: escaping, tables, and the short summary of a result."""

import re
from collections.abc import Iterable

from drillyard.records.result import Finding, Result
from drillyard.report import tables, words

# Only what could start markup is escaped, so that `success_rate >= 90%` still reads well unrendered.
_INLINE = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=](?!\d)|>))")
_MOST_BYTES = 65_000
"""GitHub refuses a comment of more than 65,536 characters. Bytes are never fewer, however it counts them."""
_CUTS = ((200, 4000), (60, 4000), (20, 1000), (8, 500), (5, 200))
"""The lines of each part, and the characters of each line. With the last, every summary fits."""


def escape(text: str) -> str:
    text = re.sub(r"&(?=[\w#]+;)", "&amp;", words.printable(text).strip())
    text = _BLOCK.sub(r"\g<0>\\", _INLINE.sub(r"\\\g<0>", text))
    return re.sub(r"<(?!=? )", "&lt;", text)


def table(content: tables.Table) -> str:
    if not content.rows:
        return ""
    rows = [[escape(cell) for cell in row] for row in content.texts()]
    rows.insert(1, ["---"] * len(content.head))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {escape(item)}" for item in items)


def join(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _finding(finding: Finding) -> str:
    if finding.story:
        return "\n".join([bullets([finding.stage or ""]), *(f"  - {escape(line)}" for line in finding.story)])
    return bullets([finding.text + (f" (affected jobs: {words.first_few(finding.jobs, 3)})" if finding.jobs else "")])


def _shortened(block: str, most_lines: int, widest: int) -> str:
    lines = block.split("\n")
    rest = ["", f"({words.count(len(lines) - most_lines, 'more line')} in the report)"] * (len(lines) > most_lines)
    return "\n".join([*(words.truncate(line, widest) for line in lines[:most_lines]), *rest])


def summary(result: Result) -> str:
    """It fits in a comment on a pull request."""
    title = f"{result.drill} on {result.target}" if result.target else result.drill
    findings = "\n".join(map(_finding, result.findings[:10]))
    blocks = [
        f"## {words.with_sign(words.verdict(result))}: {escape(title)}",
        f"{escape(words.truncate(words.sentence(result.reason), 2000))} {escape(words.cleanup(result))}".lstrip(),
        table(tables.phases(result, intervals=False)),
        table(tables.matrix(result)) if result.runs and result.kind != "exploration" else "",
        table(tables.checks(result)),
        *map(escape, tables.effects(result)),
        findings and f"**Findings, worst first**\n\n{findings}",
        *(f"**{heading}**\n\n{bullets(items)}" for heading, items in tables.caveats(result)),
        escape(f"Run {result.run_id}" + ("" if result.seed is None else f", seed {result.seed}")),
    ]
    page = join(blocks)
    for most_lines, widest in _CUTS:
        if len(page.encode()) > _MOST_BYTES:
            page = join(_shortened(block, most_lines, widest) for block in blocks)
    return page
