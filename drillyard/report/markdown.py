"""GitHub's Markdown: escaping, tables, and the short summary of a result."""

import re
from collections.abc import Iterable

from drillyard.records.result import Result
from drillyard.report import tables, words

# Only what could start markup is escaped, so that `success_rate >= 90%` still reads well unrendered.
_INLINE = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=](?!\d)|>))")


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


def summary(result: Result) -> str:
    """Short enough for a CI job's summary or a comment on a pull request."""
    title = f"{result.drill} on {result.target}" if result.target else result.drill
    findings = [
        finding.text + (f" (affected jobs: {words.first_few(finding.jobs, 3)})" if finding.jobs else "")
        for finding in result.findings[:10]
    ]
    lists = [("Findings, worst first", findings)] if findings else []
    return join(
        [
            f"## {words.with_sign(words.verdict(result))}: {escape(title)}",
            escape(f"{words.sentence(result.reason)} {words.cleanup(result)}"),
            table(tables.phases(result, intervals=False)),
            table(tables.matrix(result)) if result.runs and result.kind != "exploration" else "",
            table(tables.checks(result)),
            *map(escape, tables.effects(result)),
            *(f"**{heading}**\n\n{bullets(items)}" for heading, items in lists + tables.caveats(result)),
            escape(f"Run {result.run_id}" + ("" if result.seed is None else f", seed {result.seed}")),
        ]
    )
