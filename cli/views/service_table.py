"""The local stack's processes."""

from collections.abc import Sequence

from drillyard.stack.listing import RunningService
from drillyard.system.terminal import print_out


def print_services(services: Sequence[RunningService]) -> None:
    rows = [("SERVICE", "PID", "ADDRESS"), *((each.name, str(each.pid), each.address or "") for each in services)]
    print_out(f"{name:<12}{pid:<9}{address}".rstrip() for name, pid, address in rows)
