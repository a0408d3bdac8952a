"""Chaos drills as durable Temporal workflows.

The names in `__all__` here and in `drillyard.workflows` are the public API. Everything else is private.
"""

from typing import TYPE_CHECKING, Any

from drillyard import lazy

if TYPE_CHECKING:
    from drillyard import workflows
    from drillyard.client.api import run
    from drillyard.errors import DrillyardError, Invalid, Refused, Unavailable
    from drillyard.loading.files import load, load_target
    from drillyard.records.result import Result
    from drillyard.spec.authorization import Authorization
    from drillyard.spec.drill import Drill, Suite
    from drillyard.spec.target import Target

__all__ = [
    "Authorization",
    "Drill",
    "DrillyardError",
    "Invalid",
    "Refused",
    "Result",
    "Suite",
    "Target",
    "Unavailable",
    "load",
    "load_target",
    "run",
    "workflows",
]
_MODULES = {
    "Authorization": "drillyard.spec.authorization",
    "Drill": "drillyard.spec.drill",
    "DrillyardError": "drillyard.errors",
    "Invalid": "drillyard.errors",
    "Refused": "drillyard.errors",
    "Result": "drillyard.records.result",
    "Suite": "drillyard.spec.drill",
    "Target": "drillyard.spec.target",
    "Unavailable": "drillyard.errors",
    "load": "drillyard.loading.files",
    "load_target": "drillyard.loading.files",
    "run": "drillyard.client.api",
}


def __getattr__(name: str) -> Any:
    return lazy.load("drillyard.workflows") if name == "workflows" else lazy.export(__name__, _MODULES, name)
