"""Kept until tests/explore imports `drillyard.client.explorations`."""

from drillyard.client.explorations import read

__all__ = ["read"]
