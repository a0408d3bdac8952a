"""Public names that are imported when they are first used."""

import importlib
import sys
from typing import Any


def load(module: str) -> Any:
    # Inside a team's workflow, Temporal's sandbox must hand over the worker's own copy of the module.
    if workflow := sys.modules.get("temporalio.workflow"):
        with workflow.unsafe.imports_passed_through():
            return __import__(module, fromlist=["__name__"])  # The sandbox does not see `importlib`.
    return importlib.import_module(module)


def export(package: str, modules: dict[str, str], name: str) -> Any:
    """Names load on first use, so that the command line and the mesh's agents start quickly."""
    if name not in modules:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(load(modules[name]), name)
