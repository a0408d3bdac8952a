"""`ps`. It reads files only, so it answers whatever state the services are in."""

import json
from dataclasses import asdict, dataclass

from drillyard.settings import Settings
from drillyard.stack.home import Home
from drillyard.system.terminal import say, show

# Each name, and the service whose port it listens on.
_LISTED = {
    "temporal": "temporal",
    "postgres": "postgres",
    "nats": "nats",
    "worker": "worker",
    "injector": "guardian",
    "guardian": None,
    "supervisor": None,
}


@dataclass(frozen=True)
class Service:
    name: str
    pid: int
    address: str | None


def services(home: Home) -> list[Service]:
    running = {name: process.pid for name in _LISTED if (process := home.running(name))}
    plan = home.plan()
    return [Service(name, pid, (port := _LISTED[name]) and plan.address(port)) for name, pid in running.items()]


def table(listed: list[Service]) -> list[str]:
    rows = [("SERVICE", "PID", "ADDRESS"), *((each.name, str(each.pid), each.address or "") for each in listed)]
    return [f"{name:<12}{pid:<9}{address}".rstrip() for name, pid, address in rows]


def ps(as_json: bool) -> None:
    home = Home(Settings.read().home)
    listed = services(home)
    if as_json:
        print(json.dumps({"services": [asdict(service) for service in listed]}))
    elif listed:
        show(table(listed))
    else:
        say(f"The local stack in {home.root} is not running")
