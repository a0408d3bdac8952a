"""Matplotlib figures as inline SVG whose colours come from the page's style sheet, and whose text stays text."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from drillyard.report import words

# `inline` turns these placeholder colours into CSS variables, so that one drawing serves light, dark and print.
_NAMES = ("ink", "soft", "line", "paper", "wash", "data", "pass", "fail", "doubt")
INK, SOFT, LINE, PAPER, WASH, DATA, PASS, FAIL, DOUBT = (f"#0a0b0{number}" for number in range(1, 10))

WIDE, NARROW = 880, 350
"""In CSS pixels, which the drawings take as their points."""
LETTER_WIDTH = 6.6
"""Approximate, in pixels. Used to fit labels."""

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "drillyard",
    "text.parse_math": False,
    "font.size": 12,
    "text.color": INK,
    "axes.edgecolor": LINE,
    "axes.labelcolor": SOFT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": LINE,
    "grid.linewidth": 0.6,
    "hatch.color": PAPER,
    "xtick.color": LINE,
    "xtick.labelcolor": SOFT,
    "ytick.labelcolor": SOFT,
    "ytick.left": False,
    "legend.frameon": False,
    # Simplifying a path may shave a spike off it.
    "path.simplify": False,
}


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts that Matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield Figure(figsize=(width / 72, height / 72))


def label(text: str, room: float) -> str:
    return words.truncate(words.printable(text), max(int(room / LETTER_WIDTH), 2))


def _tidy(tag: re.Match[str]) -> str:
    text = re.sub(r"#0a0b0(\d)", lambda found: f"var(--{_NAMES[int(found[1]) - 1]})", tag[0])
    text = re.sub(r"font-family: [^;\"]*;? ?| id=\"[\w.]+_\d+\"", "", text)
    return re.sub(r"\s+", " ", re.sub(r"(\d\.\d\d)\d+", r"\1", text))


def inline(figure: Figure, description: str, key: str) -> Markup:
    """Call it inside `drawing`. `key` sets this drawing's ids apart from the others' on the page."""
    output = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": key}):
        figure.savefig(output, format="svg", transparent=True)
    body = output.getvalue().partition("</defs>")[2]
    width, height = figure.get_size_inches() * 72
    opening = (
        f'<svg viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="{escape(words.printable(description))}">'
    )
    return Markup(opening + re.sub(r"<[^>]*>", _tidy, re.sub(r">\n\s*<", "><", body)))
