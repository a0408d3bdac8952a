"""Reads a system's own records and gauges."""

from drillyard.activities.sources.reader import Reader

__all__ = ["Reader"]
