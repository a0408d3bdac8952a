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


async def try_sources(subject: Drill | Suite) -> list[str]:
    """Raises `Invalid` for a source that is described wrongly. Returns remarks on those that may work later."""
    remarks, mistakes = [], []
    for target in {target.reference: target for _, target in with_targets(subject)}.values():
        if not (target.ledgers or target.invariants or target.probes or target.dispositions or target.steps):
            continue
        if unset := sorted(name for name in needed(target) if not os.environ.get(name)):
            if own := [name for name in unset if not is_supplied(name) and name not in target.literals]:
                remarks.append(f"The sources of {target.name} were not tried, because {', '.join(own)} is not set.")
            if set(unset) - target.literals.keys():
                continue
        from drillyard.client.source_trials import trials_of  # Brings every database's driver.

        for trial in await trials_of(target, resolve(target, os.environ)):
            if trial.outcome == "mistake":
                mistakes.append(f"target {target.name}: {trial.detail}")
            elif trial.outcome != "read":
                later = "" if trial.outcome == "warning" else ". That is fine if it will be there once the system runs."
                remarks.append(f"{trial.detail}{later}")
    if mistakes:
        raise Invalid("\n".join(mistakes))
    return remarks


def _trace_file(drill: Drill, target: Target) -> Path | None:
    if drill.load == "none" or not drill.load.replay:
        return None
    return Path(target.folder or "", target.traces[drill.load.replay.trace].file)
