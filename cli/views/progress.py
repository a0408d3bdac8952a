"""A run's progress on the terminal."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drillyard.client.following import View


def terminal_view() -> AbstractContextManager["View"]:
    from drillyard.report.live.views import view  # Slow to load, so it waits until the run has started.

    return view()
