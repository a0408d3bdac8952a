"""The argument of Drillyard's workflows."""

from drillyard.activities.requests import RunRequest

__all__ = ["RunRequest"]
