"""A report or a trend as one HTML file, with no script and nothing to load."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from drillyard.evidence import members
from drillyard.report import tables, words
from drillyard.report.charts import svg
from drillyard.report.charts.states import state_chart
from drillyard.report.charts.timeline import MAX_PROBES, timeline_chart
from drillyard.report.charts.trend import trend_chart
from drillyard.report.content import captions, findings
from drillyard.report.content.document import Report
from drillyard.report.trend import Trend

_Subject = TypeVar("_Subject")


def _printable(value: object) -> object:
    return words.printable(value) if type(value) is str else value


def _render(template: str, **values: object) -> str:
    keys = map(str, itertools.count())

    def draw_both(draw: Callable[[_Subject, int, str], Markup], subject: _Subject) -> list[Markup]:
        """Draws a wide and a narrow version, because a wide chart scaled down to a phone cannot be read."""
        return [draw(subject, width, next(keys)) for width in (svg.WIDE, svg.NARROW)]

    environment = Environment(
        loader=PackageLoader("drillyard.report"),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(template).render(
        draw_both=draw_both, captions=captions, finding_label=findings.label, tables=tables, words=words, **values
    )


def report_page(report: Report) -> str:
    anchor_of = {case.run_id: f"case-{number}" for number, case in enumerate(report.cases, 1)}
    anchors = [anchor_of.get(drill.run_id, "") for drill in members.drills(report.result)]
    charts = {"timeline_chart": timeline_chart, "state_chart": state_chart, "max_probes": MAX_PROBES}
    return _render("report.html", report=report, anchor_of=anchor_of, anchors=anchors, **charts)


def trend_page(trends: Sequence[Trend]) -> str:
    return _render("trend.html", trends=trends, trend_chart=trend_chart)
