"""The limits of a target that depend on what has happened so far. `spec.policy` has the others."""

from drillyard.errors import Refused
from drillyard.records.wire import LEASE_SECONDS
from drillyard.spec.drill import Stage
from drillyard.spec.target import Limits
from drillyard.spec.units import format_duration

_LEAST_GRACE = 1.0


def grace(limits: Limits, stage: Stage, spent: float) -> float:
    """How long after the stage's duration its faults expire. Raises `Refused` if the stage no longer fits the cap."""
    if limits.fault_duration is None:
        return LEASE_SECONDS
    room = round(limits.fault_duration - spent - stage.duration, 6)
    if room < 0:
        raise Refused(
            f"stage {stage.name} would last {format_duration(stage.duration)}, but this run's faults have "
            f"already lasted {spent:.1f}s, and the target's limits.fault_duration is "
            f"{format_duration(limits.fault_duration)} in all"
        )
    # Some grace even at the cap, or a stage that exactly fills it would always expire before it could be lifted.
    return min(LEASE_SECONDS, max(_LEAST_GRACE, room))


def check_replicas(limits: Limits, stage: Stage, down: int) -> None:
    wanted = sum(fault.blast_radius.replicas_down for fault in stage.faults)
    if limits.replicas_down is not None and wanted and down + wanted > limits.replicas_down:
        raise Refused(
            f"stage {stage.name} would take down {wanted} more replicas with {down} down already, but the "
            f"target's limits.replicas_down is {limits.replicas_down}"
        )
