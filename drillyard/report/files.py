"""A report as a file, in the format that its extension names."""

from collections.abc import Mapping
from pathlib import Path

from drillyard.errors import Invalid
from drillyard.judge.history.run import History
from drillyard.records.result import Result
from drillyard.report import markdown_report
from drillyard.report.content import document


def _html(report: document.Report) -> str:
    # Matplotlib takes half a second to import, and only this format needs it.
    from drillyard.report.html import report_page

    return report_page(report)


def _json(report: document.Report) -> str:
    return report.model_dump_json() + "\n"


FORMATS = {".html": _html, ".htm": _html, ".md": markdown_report.report_text, ".json": _json}


def check_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise Invalid(f"{path}: cannot tell which report format to write: end the name in one of {', '.join(FORMATS)}")


def write(path: Path, result: Result, histories: Mapping[str, History]) -> None:
    """`histories` are those of the result's drills, by run id."""
    check_path(path)
    text = FORMATS[path.suffix.lower()](document.build(result, histories))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
