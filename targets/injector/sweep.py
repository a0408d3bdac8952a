"""A 0.1.0 supervisor that is still running after an upgrade imports this late, by this name."""

from drillyard.targets.injector.control.sweep import sweep

__all__ = ["sweep"]
