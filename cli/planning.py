"""Kept until tests/activities imports `drillyard.cli.commands.validate`."""

from drillyard.client.validation import validate

__all__ = ["validate"]
