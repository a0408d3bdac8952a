"""Checks a drill or a suite without starting a server, and says what it would do."""

import os
from dataclasses import dataclass
from pathlib import Path

from drillyard.activities.sources import traces
from drillyard.client.submissions import refuse_if_any, with_targets
from drillyard.errors import Invalid
from drillyard.judge.plan import Plan, plan
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.policy import standing_objections
from drillyard.spec.registry import Registered, resolve
from drillyard.spec.target import Target
from drillyard.spec.variables import needed
from drillyard.stack.local import is_supplied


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


async def try_out(subject: Drill | Suite) -> list[str]:
    """Tries the sources, and whether the faults can be done here. Raises `Invalid`, or returns remarks."""
    from drillyard.client import host_trials, source_trials  # They bring the injector, and every database's driver.

    remarks, mistakes, pairs = [], [], with_targets(subject)
    for target in {target.reference: target for _, target in pairs}.values():
        unset = sorted(name for name in needed(target) - target.literals.keys() if not os.environ.get(name))
        if own := [name for name in unset if not is_supplied(name)]:
            remarks.append(f"Target {target.name} was not tried, because {', '.join(own)} is not set.")
            continue
        # The local stack will choose what is unset, so the sources are not there yet.
        registered = Registered(declared=target, live=target, secrets=()) if unset else resolve(target, os.environ)
        for trial in [] if unset else await source_trials.trials_of(target, registered):
            if trial.outcome == "mistake":
                mistakes.append(f"target {target.name}: {trial.detail}")
            elif trial.outcome != "read":
                later = "" if trial.outcome == "warning" else ". That is fine if it will be there once the system runs."
                remarks.append(f"{trial.detail}{later}")
        stages = [stage for drill, each in pairs if each.reference == target.reference for stage in drill.stages]
        for fault in {str(fault): fault for stage in stages for fault in stage.faults}.values():
            async for remark in host_trials.remarks_on(fault, registered):
                (mistakes if remark.is_fatal else remarks).append(remark.text)
    if mistakes:
        raise Invalid("\n".join(mistakes))
    return remarks


def _trace_file(drill: Drill, target: Target) -> Path | None:
    if drill.load == "none" or not drill.load.replay:
        return None
    return Path(target.folder or "", target.traces[drill.load.replay.trace].file)
