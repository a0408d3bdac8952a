"""Kept until tests/explore imports `drillyard.client.explorations`."""

from collections.abc import Sequence

from drillyard.client import explorations


def read(target: str, drill: str | None, vary: str | None, budget: str, overrides: Sequence[str]) -> tuple[object, ...]:
    submission = explorations.read(target, drill, vary, budget, overrides)
    return submission, submission.exploration
