"""Lists a home's running services. It reads only files, so it answers whatever state the services are in."""

from dataclasses import dataclass

from drillyard.stack.home import Home
from drillyard.stack.services import PROCESSES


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
