"""`validate`."""

import json
from collections.abc import Sequence
from pathlib import Path

from drillyard.activities.sources import traces
from drillyard.errors import Refused
from drillyard.judge.plan import plan
from drillyard.loading.files import load
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.policy import standing_objections
from drillyard.spec.registry import Registered
from drillyard.spec.target import Target
from drillyard.system.terminal import say, show


def validate(source: str, target: str | None, overrides: Sequence[str], as_json: bool) -> None:
    subject = load(source, target=target, overrides=overrides)
    drills = subject.drills if isinstance(subject, Suite) else [subject]
    pairs = [(drill, drill.target) for drill in drills if isinstance(drill.target, Target)]
    for drill, declared in pairs:
        if objections := list(standing_objections(drill, declared)):
            raise Refused(f"drill {drill.name} may not run on target {declared.name}: {'; '.join(objections)}")
        _read_trace(drill, declared)
    plans = [plan(drill, declared) for drill, declared in pairs]
    if as_json:
        plain = [each.model_dump(mode="json") for each in plans]
        print(json.dumps(plain if isinstance(subject, Suite) else plain[0], indent=2))
    else:
        show([line for each in plans for line in (*each.lines(), "")][:-1])
    if any(declared.environment == "production" for _, declared in pairs):
        say("The target is in production, so `run` needs --authorization: see `drillyard authorize`.")


def _read_trace(drill: Drill, target: Target) -> None:
    if drill.load == "none" or not drill.load.replay:
        return
    path = Path(target.folder or "", target.traces[drill.load.replay.trace].file)
    if path.exists():
        traces.check(Registered(declared=target, live=target, secrets=()), drill)
    else:
        say(f"The trace was not checked, since {path} is not on this machine. The worker needs it.")
