"""The timeline and the state map, drawn. Shape, hatching and words carry whatever colour does."""

import itertools

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from drillyard.report import svg, words
from drillyard.report.states import State, StateMap
from drillyard.report.svg import DATA, DOUBT, FAIL, INK, LETTER, LINE, PASS, SOFT, WASH
from drillyard.report.timeline import JobSeries, ProbeSeries, Timeline
from drillyard.report.trend import Trend

MOST_PROBES = 8
_LEFT, _RIGHT, _TITLE, _AXIS, _STRIP = 56, 10, 36, 28, 58
_MOST_ARCS = 12
_SIGNS = {"ok": ("✓", PASS), "failed": ("✗", FAIL), "stuck": ("■", FAIL), "other": ("?", DOUBT)}


def _panels(figure: Figure, heights: list[int]) -> list[Axes]:
    """Stacked, each with room for a title. Placing them by hand is much quicker than a layout engine."""
    width, height = figure.get_size_inches() * 72
    bottoms = height - np.cumsum([it + _TITLE for it in heights])
    return [
        figure.add_axes((_LEFT / width, bottom / height, 1 - (_LEFT + _RIGHT) / width, tall / height))
        for bottom, tall in zip(bottoms, heights, strict=True)
    ]


def _height_of(heights: list[int]) -> int:
    return sum(heights) + _TITLE * len(heights) + _AXIS


def _heading(axes: Axes, title: str) -> None:
    axes.annotate(title, (0, 1), (2 - _LEFT, 10), "axes fraction", "offset points", fontweight="bold")
    axes.grid(axis="y")
    if axes.get_legend_handles_labels()[0]:
        spacing = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 0.9, "borderaxespad": 0.2}
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, **spacing)


def _seconds_axis(axes: Axes, values: np.ndarray) -> None:
    known = values[values > 0]
    if len(known) and known.max() > 30 * known.min():
        axes.set_yscale("log")
        between = (1, 3) if known.max() < 500 * known.min() else (1,)
        axes.yaxis.set_major_locator(LogLocator(subs=between, numticks=8))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(0, known.max() * 1.1 if len(known) else 1)
        axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: words.seconds(value)))


def _latency(axes: Axes, jobs: JobSeries) -> None:
    edges = np.arange(len(jobs.ok) + 1) * jobs.width
    slowest, median = np.array(jobs.slowest, float), np.array(jobs.median, float)
    axes.stairs(slowest, edges, baseline=None, color=SOFT, linewidth=0.9, label="slowest")
    axes.stairs(median, edges, baseline=None, color=DATA, linewidth=2.2, label="median", zorder=2)
    _seconds_axis(axes, np.concatenate([slowest, median]))
    _heading(axes, "Latency")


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
    _heading(axes, "Jobs a second")


def _probe(axes: Axes, probe: ProbeSeries, room: float) -> None:
    extremes = np.array([probe.lowest, probe.highest], float).T.ravel()
    axes.plot(np.repeat(probe.at, 2), extremes, color=DATA, linewidth=1.4)
    axes.yaxis.set_major_locator(MaxNLocator(2))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    _heading(axes, svg.label(f"Probe {probe.name}", room * 0.85))


def _strip(axes: Axes, timeline: Timeline, scale: float) -> None:
    """Names the phases and marks. `scale` is in pixels a second."""
    axes.set_ylim(0, 1)
    axes.set_axis_off()
    for phase in timeline.phases:
        span = phase.end - phase.start
        axes.barh(0.4, span, 0.38, phase.start, color=WASH if phase.faults else "none", edgecolor=SOFT, linewidth=0.8)
        if span * scale > 3 * LETTER:
            axes.text(phase.start + span / 2, 0.39, svg.label(phase.name, span * scale - 4), ha="center", va="center")
    if timeline.hits:
        axes.plot(timeline.hits, [0.08] * len(timeline.hits), "|", color=INK, markersize=7, clip_on=False)
    marks = [(mark, "■", FAIL) for mark in timeline.stops] + [(mark, "▲", PASS) for mark in timeline.recoveries]
    taken = [-np.inf, -np.inf]
    for mark, sign, colour in sorted(marks, key=lambda it: it[0].at):
        text, x = f"{sign} {mark.text}", mark.at * scale
        leftwards = x + len(text) * LETTER > timeline.length * scale
        left = x - len(text) * LETTER if leftwards else x
        row = next((row for row, end in enumerate(taken) if end < left), None)
        if row is not None:
            taken[row] = left + (len(text) + 1) * LETTER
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
    probes = timeline.probes[:MOST_PROBES]
    heights = [_STRIP, *([130, 80] if timeline.jobs else []), *[50] * len(probes)]
    with svg.drawing(width, _height_of(heights) - _TITLE + 10) as figure:
        strip, *rest = _panels(figure, [_STRIP - _TITLE + 10, *heights[1:]])
        box = strip.get_position()
        strip.set_position((box.x0, box.y0, box.width, _STRIP / (figure.get_figheight() * 72)))
        _strip(strip, timeline, (width - _LEFT - _RIGHT) / timeline.length)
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


def _remarks(state: State) -> list[tuple[str, str]]:
    remarks = [(f"{_SIGNS[it.kind][0]} {it.jobs:,} {it.text}", _SIGNS[it.kind][1]) for it in state.endings]
    return remarks + ([(f"↻ {state.repeated:,} here again", DOUBT)] if state.repeated else [])


def state_chart(states: StateMap, width: int, key: str) -> Markup:
    """A column of states. To the right of each are the jobs that got no further; to the left, jumps."""
    jumps = sorted((it for it in states.transitions if it.target != it.source + 1), key=lambda it: -it.jobs)
    left = 58 if jumps else 2
    box, tall = (125 if width == svg.NARROW else 260), 24
    rows = [max(tall + 20, 16 * len(_remarks(state)) + 12) for state in states.states]
    middles = [top + tall / 2 + 2 for top in itertools.accumulate([0, *rows[:-1]])]
    with svg.drawing(width, sum(rows)) as figure:
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(sum(rows), 0))
        axes.set_axis_off()

        def arrow(start: tuple[float, float], end: tuple[float, float], bend: float = 0.0) -> None:
            style = {"arrowstyle": "-|>", "color": SOFT, "shrinkA": 0, "shrinkB": 1, "linewidth": 0.9}
            axes.annotate("", end, start, arrowprops={**style, "connectionstyle": f"arc3,rad={bend}"})

        for state, middle in zip(states.states, middles, strict=True):
            stuck = any(ending.kind == "stuck" for ending in state.endings)
            outline = FancyBboxPatch((left, middle - tall / 2), box, tall, "round,pad=0,rounding_size=5", fill=False)
            outline.set(edgecolor=FAIL if stuck else SOFT, linewidth=2.2 if stuck else 1)
            axes.add_patch(outline)
            axes.text(left + box / 2, middle, svg.label(state.name, box - 6), ha="center", va="center")
            if state.endings:
                axes.plot([left + box + 3, left + box + 13], [middle, middle], color=LINE, linewidth=1.5)
            for line, (text, colour) in enumerate(_remarks(state)):
                room = width - left - box - 8
                axes.text(left + box + 17, middle + 16 * line, svg.label(text, room), va="center", color=colour)
        for move in states.transitions:
            if move.target == move.source + 1:
                top, bottom = middles[move.source] + tall / 2, middles[move.target] - tall / 2
                arrow((left + box / 2, top), (left + box / 2, bottom))
                axes.text(
                    left + box / 2 + 8, (top + bottom) / 2 + 1, f"{move.jobs:,}", va="center", color=SOFT, size=11
                )
        for move in jumps[:_MOST_ARCS]:
            start, end = middles[move.source] + 4, middles[move.target] - 4
            bulge = min(8 + 5 * abs(move.target - move.source), 30)
            arrow((left, start), (left, end), 2 * bulge / (end - start))
            axes.text(
                left - bulge - 3, (start + end) / 2, f"{move.jobs:,}", ha="right", va="center", color=SOFT, size=11
            )
        return svg.inline(figure, "The steps that jobs passed, and where they ended. The table below lists them.", key)


def trend_chart(trend: Trend, width: int, key: str) -> Markup:
    heights = [80, 80, 80]
    with svg.drawing(width, _height_of(heights)) as figure:
        success, p95, recovery = _panels(figure, heights)
        numbers = np.arange(1, len(trend.points) + 1)
        verdicts = np.array([point.verdict if point.verdict in ("pass", "fail") else "other" for point in trend.points])
        for axes, metric in ((success, "success_rate"), (p95, "p95"), (recovery, "recovery_time")):
            values = np.array([getattr(point, metric) for point in trend.points], float)
            axes.plot(numbers, values, color=LINE)
            for verdict, marker, colour in (("pass", "o", PASS), ("fail", "X", FAIL), ("other", "^", DOUBT)):
                if (which := verdicts == verdict).any():
                    name = verdict if axes is success else None
                    axes.plot(numbers[which], values[which], marker, color=colour, label=name, clip_on=False)
            axes.set_xlim(0.5, len(numbers) + 0.5)
            axes.set_xticks([])
            if axes is not success:
                _seconds_axis(axes, values)
        success.set_ylim(min(success.get_ylim()[0], 0.9), 1)
        success.set_ylim(max(success.get_ylim()[0], 0), 1)
        success.yaxis.set_major_locator(MaxNLocator(3))
        success.yaxis.set_major_formatter(FuncFormatter(lambda value, _: words.share(value)))
        for axes, title in ((success, "Success"), (p95, "p95"), (recovery, "Recovery")):
            _heading(axes, title)
        step = -(-len(numbers) // (width // 80))
        days = [f"{point.started:%m-%d}" if point.started else "" for point in trend.points]
        recovery.set_xticks(numbers[::step], days[::step])
        return svg.inline(figure, "Success, p95 and recovery over the runs. The table below gives the figures.", key)
