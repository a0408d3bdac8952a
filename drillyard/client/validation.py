"""Checks a drill or a suite without starting a server, and says what it would do."""

from dataclasses import dataclass
from pathlib import Path

from drillyard.activities.sources import traces
from drillyard.client.submissions import refuse_if_any, with_targets
from drillyard.judge.plan import Plan, plan
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.policy import standing_objections
from drillyard.spec.registry import Registered
from drillyard.spec.target import Target


@dataclass(frozen=True)
class Validation:
    plans: list[Plan]
    """One for each drill."""
    missing_traces: list[Path]
    """Trace files that could not be checked, because they are not on this machine."""
    needs_authorization: bool


def validate(subject: Drill | Suite) -> Validation:
    pairs, missing = with_targets(subject), []
    for drill, target in pairs:
        refuse_if_any(drill, target, standing_objections(drill, target))
        if (trace := _trace_file(drill, target)) and trace.exists():
            traces.check(Registered(declared=target, live=target, secrets=()), drill)
        elif trace:
            missing.append(trace)
    return Validation(
        plans=[plan(drill, target) for drill, target in pairs],
        missing_traces=missing,
        needs_authorization=any(target.environment == "production" for _, target in pairs),
    )


def _trace_file(drill: Drill, target: Target) -> Path | None:
    if drill.load == "none" or not drill.load.replay:
        return None
    return Path(target.folder or "", target.traces[drill.load.replay.trace].file)
