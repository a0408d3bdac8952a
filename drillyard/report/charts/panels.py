"""Charts stacked above one another, as the timeline and the trend draw them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from drillyard.report import words

LEFT_MARGIN, RIGHT_MARGIN, TITLE_HEIGHT, _AXIS_HEIGHT = 56, 10, 36, 28
"""In pixels."""


def stacked_panels(figure: Figure, heights: list[int]) -> list[Axes]:
    """Stacked, each with room for a title. Placing them by hand is much quicker than a layout engine."""
    width, height = figure.get_size_inches() * 72
    bottoms = height - np.cumsum([it + TITLE_HEIGHT for it in heights])
    return [
        figure.add_axes((LEFT_MARGIN / width, bottom / height, 1 - (LEFT_MARGIN + RIGHT_MARGIN) / width, tall / height))
        for bottom, tall in zip(bottoms, heights, strict=True)
    ]


def stack_height(heights: list[int]) -> int:
    return sum(heights) + TITLE_HEIGHT * len(heights) + _AXIS_HEIGHT


def add_heading(axes: Axes, title: str) -> None:
    axes.annotate(title, (0, 1), (2 - LEFT_MARGIN, 10), "axes fraction", "offset points", fontweight="bold")
    axes.grid(axis="y")
    if axes.get_legend_handles_labels()[0]:
        spacing = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 0.9, "borderaxespad": 0.2}
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, **spacing)


def set_seconds_axis(axes: Axes, values: np.ndarray) -> None:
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
