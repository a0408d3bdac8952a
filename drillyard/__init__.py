"""Chaos drills as durable Temporal workflows.

The names in `__all__` here and in `drillyard.workflows` are the public API. Everything else is private.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drillyard import workflows
    from drillyard.cli.api import run
    from drillyard.errors import DrillyardError, Invalid, Refused, Unavailable
    from drillyard.judge.result import Result
    from drillyard.spec.authorization import Authorization
    from drillyard.spec.drill import Drill, Suite
    from drillyard.spec.loading import load, load_target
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
_HOMES = {
    "Authorization": "drillyard.spec.authorization",
    "Drill": "drillyard.spec.drill",
    "DrillyardError": "drillyard.errors",
    "Invalid": "drillyard.errors",
    "Refused": "drillyard.errors",
    "Result": "drillyard.judge.result",
    "Suite": "drillyard.spec.drill",
    "Target": "drillyard.spec.target",
    "Unavailable": "drillyard.errors",
    "load": "drillyard.spec.loading",
    "load_target": "drillyard.spec.loading",
    "run": "drillyard.cli.api",
}


def _import(module: str) -> Any:
    # Inside a team's workflow, Temporal's sandbox must hand over the worker's own copy of the module.
    if workflow := sys.modules.get("temporalio.workflow"):
        with workflow.unsafe.imports_passed_through():
            return __import__(module, fromlist=["__name__"])  # The sandbox does not see `importlib`.
    return importlib.import_module(module)


def _export(package: str, homes: dict[str, str], name: str) -> Any:
    """Names load on first use, so that the command line and the mesh's agents start quickly."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(_import(homes[name]), name)


def __getattr__(name: str) -> Any:
    return _import("drillyard.workflows") if name == "workflows" else _export(__name__, _HOMES, name)
