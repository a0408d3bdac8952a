"""The limits of a target that depend on what has happened so far. `spec.policy` has the others."""

import math

from drillyard.errors import Refused
from drillyard.spec.drill import Drill, Stage
from drillyard.spec.policy import replicas_taken_down
from drillyard.spec.target import Limits, Target
from drillyard.spec.units import format_duration

LEAST_OF_A_STAGE = 0.9
"""Applying and lifting faults uses some of the allowed time. A stage that the cap ends this late still counts."""


def time_left(limits: Limits, drill: Drill, stage: Stage, spent: float) -> float:
    """How long this run's faults may still last. Raises `Refused` if the stage no longer fits."""
    if limits.fault_duration is None:
        return math.inf
    left = limits.fault_duration - spent
    if left <= (0 if drill.counted else stage.duration * LEAST_OF_A_STAGE):
        raise Refused(
            f"stage {stage.name} would last {format_duration(stage.duration)}, but this run's faults have "
            f"already lasted {spent:.1f}s, and the target's limits.fault_duration is "
            f"{format_duration(limits.fault_duration)} in all"
        )
    return left


def check_replicas(target: Target, stage: Stage, down: int) -> None:
    limits, wanted = target.limits, replicas_taken_down(stage, target)
    if limits.replicas_down is not None and wanted and down + wanted > limits.replicas_down:
        raise Refused(
            f"stage {stage.name} would take down {wanted} more replicas with {down} down already, but the "
            f"target's limits.replicas_down is {limits.replicas_down}"
        )
