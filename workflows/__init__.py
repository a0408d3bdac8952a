"""Drills inside a team's own Temporal workflows and workers."""

from typing import TYPE_CHECKING, Any

from drillyard.lazy import export

if TYPE_CHECKING:
    from drillyard.workflows.gate import run_drill
    from drillyard.workflows.plugin import DrillyardPlugin

__all__ = ["DrillyardPlugin", "run_drill"]
_HOMES = {"DrillyardPlugin": "drillyard.workflows.plugin", "run_drill": "drillyard.workflows.gate"}


def __getattr__(name: str) -> Any:
    return export(__name__, _HOMES, name)
