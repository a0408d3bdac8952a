"""The state map as boxes and arrows."""

import itertools

from markupsafe import Markup
from matplotlib.patches import FancyBboxPatch

from drillyard.report.charts import svg
from drillyard.report.charts.svg import DOUBT, FAIL, LINE, PASS, SOFT
from drillyard.report.content.states import State, StateMap

_MAX_ARCS = 12
_SIGNS = {"ok": ("✓", PASS), "failed": ("✗", FAIL), "stuck": ("■", FAIL), "other": ("?", DOUBT)}


def _remarks(state: State) -> list[tuple[str, str]]:
    remarks = [(f"{_SIGNS[it.kind][0]} {it.jobs:,} {it.text}", _SIGNS[it.kind][1]) for it in state.endings]
    return remarks + ([(f"↻ {state.repeated:,} more than once", DOUBT)] if state.repeated else [])


def state_chart(states: StateMap, width: int, key: str) -> Markup:
    """A column of states. On the right are the jobs that got no further; on the left, arrows that skip states."""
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
        for move in jumps[:_MAX_ARCS]:
            start, end = middles[move.source] + 4, middles[move.target] - 4
            bulge = min(8 + 5 * abs(move.target - move.source), 30)
            arrow((left, start), (left, end), 2 * bulge / (end - start))
            axes.text(
                left - bulge - 3, (start + end) / 2, f"{move.jobs:,}", ha="right", va="center", color=SOFT, size=11
            )
        return svg.inline(figure, "The steps that jobs passed, and where they ended. The table below lists them.", key)
