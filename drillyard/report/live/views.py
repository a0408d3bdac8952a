"""A run's progress on stderr: a live view on a terminal, and plain lines elsewhere."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from drillyard.report.live.progress import Phase, Progress, State, figures
from drillyard.report.words import seconds
from drillyard.spec.units import format_duration
from drillyard.system.terminal import escape_controls, print_err

_FIGURES_EVERY = 10.0
_MAX_STAGES = 6
_HOW_TO_STOP = "  Press Ctrl-C to stop the run and undo its faults."
_BARS = "▁▂▃▄▅▆▇█"
STYLES: dict[State, str] = {
    "waiting": "dim",
    "measuring": "yellow",
    "faults on": "bold red",
    "rolling back": "yellow",
    "recovering": "yellow",
    "done": "green",
}


class PlainView:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def tell(self, line: str) -> None:
        print_err(line)

    def update(self, progress: Progress | None) -> None:
        if progress and time.monotonic() - self._last >= _FIGURES_EVERY:
            self._last = time.monotonic()
            figures = "{} of {} cases tried".format(*progress.cases) if progress.cases else _window(progress)
            print_err(f"  {progress.activity}" + (f"; {figures}" if figures else ""))


class LiveView(PlainView):
    def __init__(self, live: Live) -> None:
        self._live = live

    def tell(self, line: str) -> None:
        self._live.console.print(Text(escape_controls(line)), soft_wrap=True)

    def update(self, progress: Progress | None) -> None:
        self._live.update(_render(progress, time.time()) if progress else Text(""), refresh=True)


@contextmanager
def view() -> Iterator[PlainView]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield PlainView()
        return
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield LiveView(live)


def _window(progress: Progress) -> str:
    return f"last {format_duration(progress.drill.window)}: {figures(progress.window)}" if progress.window else ""


def _sparkline(values: Sequence[float]) -> str:
    top = max(values) or 1.0
    return "".join(_BARS[round(value / top * (len(_BARS) - 1))] for value in values)


def _line(text: str, style: str = "") -> Text:
    return Text(escape_controls(text).replace("\n", " "), style, no_wrap=True, overflow="ellipsis")


def _add_phase(table: Table, phase: Phase, now: float) -> None:
    style, elapsed = STYLES[phase.state], phase.elapsed(now)
    hits = " + ".join(str(count) for _, count in sorted(phase.hits.items()))
    ended = phase.jobs if phase.ended else phase.jobs_ended
    total, done = (phase.duration, elapsed) if phase.jobs is None else (phase.jobs, ended or 0)
    table.add_row(
        _line(f"  {phase.name}"),
        ProgressBar(total, done, width=20, complete_style=style, finished_style=style),
        _line(f"{done:.0f}/{phase.length}"),
        _line(phase.state, style),
        _line(f"fault hits: {hits}" if hits else ""),
    )


def _render_exploration(progress: Progress) -> RenderableType:
    tried, total = progress.cases or (0, 0)
    table = Table.grid(padding=(0, 2))
    bar = ProgressBar(total or None, tried, width=30, complete_style="green", finished_style="green")
    table.add_row(_line(f"exploring {progress.drill.target_name}", "bold"), bar, _line(f"{tried}/{total or '?'} cases"))
    return Group(Text(""), table, _line(f"  {progress.activity}"), _line(_HOW_TO_STOP, "dim"))


def _render(progress: Progress, now: float) -> RenderableType:
    if progress.drill.exploring:
        return _render_exploration(progress)
    table = Table.grid(padding=(0, 2))
    table.add_column(max_width=24)
    _add_phase(table, progress.baseline, now)
    first = max(sum(stage.started is not None for stage in progress.stages) - _MAX_STAGES // 2, 0)
    for phase in progress.stages[first : first + _MAX_STAGES]:
        _add_phase(table, phase, now)
    title = _line(f"{progress.drill.name} on {progress.drill.target_name}: {progress.activity}", "bold")
    parts: list[RenderableType] = [Text(""), title, table, _line(f"  {_window(progress)}")]
    if progress.p95_history:
        peak = seconds(max(progress.p95_history))
        parts.append(_line(f"  p95 latency {_sparkline(progress.p95_history)} peak {peak}", "cyan"))
    return Group(*parts, _line(_HOW_TO_STOP, "dim"))
