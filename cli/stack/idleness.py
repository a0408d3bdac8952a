"""A 0.1.0 supervisor that is still running after an upgrade imports this late, by this name."""

from drillyard.stack.idleness import pending_work as occupation

__all__ = ["occupation"]
