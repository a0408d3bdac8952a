"""Reads a system's own records and gauges."""

from drillyard.activities.sources.reader import HalfWritten, Reader

__all__ = ["HalfWritten", "Reader"]
