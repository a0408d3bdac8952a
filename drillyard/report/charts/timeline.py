"""A run's latency, outcomes and probes over time."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from drillyard.report.charts import svg
from drillyard.report.charts.panels import (
    LEFT_MARGIN,
    RIGHT_MARGIN,
    TITLE_HEIGHT,
    add_heading,
    set_seconds_axis,
    stack_height,
    stacked_panels,
)
from drillyard.report.charts.svg import DATA, DOUBT, FAIL, INK, LETTER_WIDTH, PASS, SOFT, WASH
from drillyard.report.timeline import JobSeries, ProbeSeries, Timeline

MAX_PROBES = 8
_STRIP_HEIGHT = 58


def _latency(axes: Axes, jobs: JobSeries) -> None:
    edges = np.arange(len(jobs.ok) + 1) * jobs.width
    slowest, median = np.array(jobs.slowest, float), np.array(jobs.median, float)
    axes.stairs(slowest, edges, baseline=None, color=SOFT, linewidth=0.9, label="slowest")
    axes.stairs(median, edges, baseline=None, color=DATA, linewidth=2.2, label="median", zorder=2)
    set_seconds_axis(axes, np.concatenate([slowest, median]))
    add_heading(axes, "Job latency")


def _outcomes(axes: Axes, jobs: JobSeries) -> None:
    edges = np.arange(len(jobs.ok) + 1) * jobs.width
    ok, failed, unknown = (np.array(counts) / jobs.width for counts in (jobs.ok, jobs.failed, jobs.unknown))
    total = ok + failed + unknown
    top = max(total.max(), 1e-9)
    axes.stairs(ok, edges, fill=True, color=DATA, alpha=0.35, linewidth=0, label="ok")
    layers = (("failed", failed, ok, FAIL, "x", 1.3), ("unknown", unknown, ok + failed, DOUBT, "v", 1.14))
    for name, rate, below, colour, marker, level in layers:
        if rate.any():
            axes.stairs(below + rate, edges, baseline=below, fill=True, color=colour, linewidth=0)
            # One bad job among thousands is too thin to see in the stack.
            at = edges[:-1][rate > 0] + jobs.width / 2
            axes.plot(at, np.full(len(at), top * level), marker, color=colour, markersize=5, label=name)
    axes.set_ylim(0, top * 1.42)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    add_heading(axes, "Jobs per second")


def _probe(axes: Axes, probe: ProbeSeries, room: float) -> None:
    extremes = np.array([probe.lowest, probe.highest], float).T.ravel()
    axes.plot(np.repeat(probe.at, 2), extremes, color=DATA, linewidth=1.4)
    axes.yaxis.set_major_locator(MaxNLocator(2))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    add_heading(axes, svg.label(f"Probe {probe.name}", room * 0.85))


def _phase_strip(axes: Axes, timeline: Timeline, scale: float) -> None:
    """The row above the charts that names the phases, stops and recoveries. `scale` is in pixels per second."""
    axes.set_ylim(0, 1)
    axes.set_axis_off()
    for phase in timeline.phases:
        span = phase.end - phase.start
        axes.barh(0.4, span, 0.38, phase.start, color=WASH if phase.faults else "none", edgecolor=SOFT, linewidth=0.8)
        if span * scale > 3 * LETTER_WIDTH:
            axes.text(phase.start + span / 2, 0.39, svg.label(phase.name, span * scale - 4), ha="center", va="center")
    if timeline.hits:
        axes.plot(timeline.hits, [0.08] * len(timeline.hits), "|", color=INK, markersize=7, clip_on=False)
    marks = [(mark, "■", FAIL) for mark in timeline.stops] + [(mark, "▲", PASS) for mark in timeline.recoveries]
    taken = [-np.inf, -np.inf]
    for mark, sign, colour in sorted(marks, key=lambda it: it[0].at):
        text, x = f"{sign} {mark.text}", mark.at * scale
        leftwards = x + len(text) * LETTER_WIDTH > timeline.length * scale
        left = x - len(text) * LETTER_WIDTH if leftwards else x
        row = next((row for row, end in enumerate(taken) if end < left), None)
        if row is not None:
            taken[row] = left + (len(text) + 1) * LETTER_WIDTH
            text = f"{mark.text} {sign}" if leftwards else text
            offset, side = (5, "right") if leftwards else (-5, "left")
            place = (offset, 16 * row)
            axes.annotate(
                text, (mark.at, 0.7), place, textcoords="offset points", ha=side, color=colour, annotation_clip=False
            )


def _time_axis(axes: Axes, length: float, width: int) -> None:
    unit, name = (1, "s") if length <= 600 else (60, "min") if length <= 4 * 3600 else (3600, "h")
    ticks = MaxNLocator(width // 75, steps=[1, 2, 5, 10]).tick_values(0, length / unit)
    # A label at the very end would be cut off.
    ticks = [tick for tick in ticks if tick * unit <= length * (1 - 14 / width)]
    axes.set_xticks([tick * unit for tick in ticks], [f"{tick:.4g} {name}" for tick in ticks])


def timeline_chart(timeline: Timeline, width: int, key: str) -> Markup:
    probes = timeline.probes[:MAX_PROBES]
    heights = [_STRIP_HEIGHT, *([130, 80] if timeline.jobs else []), *[50] * len(probes)]
    with svg.drawing(width, stack_height(heights) - TITLE_HEIGHT + 10) as figure:
        strip, *rest = stacked_panels(figure, [_STRIP_HEIGHT - TITLE_HEIGHT + 10, *heights[1:]])
        box = strip.get_position()
        strip.set_position((box.x0, box.y0, box.width, _STRIP_HEIGHT / (figure.get_figheight() * 72)))
        _phase_strip(strip, timeline, (width - LEFT_MARGIN - RIGHT_MARGIN) / timeline.length)
        if timeline.jobs:
            _latency(rest[0], timeline.jobs)
            _outcomes(rest[1], timeline.jobs)
        for axes, probe in zip(rest[len(rest) - len(probes) :], probes, strict=True):
            _probe(axes, probe, width)
        for axes in rest:
            for phase in timeline.phases[1:]:
                axes.axvspan(phase.start, phase.end, color=WASH, linewidth=0, zorder=0)
            for marks, colour, dashes in ((timeline.stops, FAIL, "--"), (timeline.recoveries, PASS, ":")):
                for mark in marks:
                    axes.axvline(mark.at, color=colour, linestyle=dashes, linewidth=1.3)
        for axes in (strip, *rest):
            axes.set_xlim(0, timeline.length)
            axes.set_xticks([])
        if rest:
            _time_axis(rest[-1], timeline.length, width)
        return svg.inline(figure, "Latency, outcomes and probes over time. The table below gives the figures.", key)
