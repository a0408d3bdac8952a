"""A report or a trend as one HTML file, with no script and nothing to load. The dashboard shares its templates."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from drillyard.report import links, tables, words
from drillyard.report.charts import svg
from drillyard.report.charts.states import state_chart
from drillyard.report.charts.timeline import MAX_PROBES, timeline_chart
from drillyard.report.charts.trend import trend_chart
from drillyard.report.content import captions, findings
from drillyard.report.content.document import Report, headline
from drillyard.report.trend import Trend

_Subject = TypeVar("_Subject")


def _printable(value: object) -> object:
    return words.printable(value) if type(value) is str else value


@cache
def environment(*packages: str) -> Environment:
    """It finds the report's templates, and those of `packages`."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "drillyard.report")]),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    made.globals |= {"captions": captions, "links": links, "tables": tables, "words": words}
    made.globals |= {"finding_label": findings.label, "headline": headline}
    made.filters["run_link"] = links.run
    return made


def _render(template: str, **values: object) -> str:
    keys = map(str, itertools.count())

    def draw_both(draw: Callable[[_Subject, int, str], Markup], subject: _Subject) -> list[Markup]:
        """Draws a wide and a narrow version, because a wide chart scaled down to a phone cannot be read."""
        return [draw(subject, width, next(keys)) for width in (svg.WIDE, svg.NARROW)]

    return environment().get_template(template).render(draw_both=draw_both, **values)


def report_page(report: Report, *, in_dashboard: bool = False) -> str:
    """The dashboard has its own page and heading, and a page for each job."""
    anchor_of = {case.run_id: f"case-{number}" for number, case in enumerate(report.cases, 1)}
    drills = tables.reported_drills(report.result)
    anchors = [f"#{anchor_of[drill.run_id]}" if drill.run_id in anchor_of else "" for drill in drills]
    charts = {"timeline_chart": timeline_chart, "state_chart": state_chart, "max_probes": MAX_PROBES}
    template = "report_sections.html" if in_dashboard else "report.html"
    return _render(template, report=report, anchor_of=anchor_of, anchors=anchors, linked=in_dashboard, **charts)


def trend_page(trends: Sequence[Trend], *, in_dashboard: bool = False) -> str:
    template = "trend_sections.html" if in_dashboard else "trend.html"
    return _render(template, trends=trends, trend_chart=trend_chart, linked=in_dashboard)
