"""A drill's success rate, p95 and recovery time, run after run."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, MaxNLocator

from drillyard.report import words
from drillyard.report.charts import svg
from drillyard.report.charts.panels import add_heading, set_seconds_axis, stack_height, stacked_panels
from drillyard.report.charts.svg import DOUBT, FAIL, LINE, PASS
from drillyard.report.trend import Trend


def trend_chart(trend: Trend, width: int, key: str) -> Markup:
    heights = [80, 80, 80]
    with svg.drawing(width, stack_height(heights)) as figure:
        success, p95, recovery = stacked_panels(figure, heights)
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
                set_seconds_axis(axes, values)
        success.set_ylim(min(success.get_ylim()[0], 0.9), 1)
        success.set_ylim(max(success.get_ylim()[0], 0), 1)
        success.yaxis.set_major_locator(MaxNLocator(3))
        success.yaxis.set_major_formatter(FuncFormatter(lambda value, _: words.share(value)))
        for axes, title in ((success, "Success rate"), (p95, "p95 latency"), (recovery, "Recovery time")):
            add_heading(axes, title)
        step = -(-len(numbers) // (width // 80))
        days = [f"{point.started:%m-%d}" if point.started else "" for point in trend.points]
        recovery.set_xticks(numbers[::step], days[::step])
        return svg.inline(figure, "Success, p95 and recovery over the runs. The table below gives the figures.", key)
