"""Lists a home's running services. It reads only files, so it answers whatever state the services are in."""

import json
from contextlib import suppress
from dataclasses import dataclass

from drillyard.stack.home import Home
from drillyard.stack.services import PROCESSES
from drillyard.system.identity import Identity
from drillyard.targets.injector.state import State


@dataclass(frozen=True)
class RunningService:
    name: str
    pid: int
    address: str | None


def running_services(home: Home) -> list[RunningService]:
    pids = {name: process.pid for name in PROCESSES if (process := home.running(name))}
    plan = home.plan()
    return [
        RunningService(name, pid, (port := PROCESSES[name].listens_on) and plan.address(port))
        for name, pid in pids.items()
    ]


def unwatched_faults(home: Home) -> list[str]:
    """Those in an undo journal whose injector is not running, as after a reboot."""
    found = []
    for state in (State(home.injector_state), State(home.standalone_state)):
        injector = Identity.read(state.identity)
        for path in [] if injector and injector.alive() else sorted(state.journal.glob("*.json")):
            what = "a fault"
            with suppress(OSError, ValueError, LookupError, TypeError):
                what = json.loads(path.read_bytes())["what"]
            found.append(f"{what} on target {path.name.partition('.')[0]} may still be in place")
    return found
