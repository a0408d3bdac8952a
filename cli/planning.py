"""Kept until tests/activities imports `drillyard.cli.commands.validate`."""

from drillyard.cli.commands.validate import validate

__all__ = ["validate"]
