"""Ending services, whether they are this process's children or were orphaned by a killed supervisor."""

import signal
import time
from collections.abc import Mapping

from drillyard.system.identity import Identity, Table, kill, wait_until

# The signal that asks each to stop, and the seconds that it is given. The injector may have undo commands to run.
_ORDERLY = {
    "supervisor": (signal.SIGTERM, 240.0),
    "worker": (signal.SIGTERM, 10.0),
    "guardian": (signal.SIGTERM, 120.0),
    "injector": (signal.SIGTERM, 30.0),
    "temporal": (signal.SIGTERM, 10.0),
    "postgres": (signal.SIGINT, 30.0),
    "nats": (signal.SIGTERM, 10.0),
}
# What the injector started is left to it and to `sweep`: a restarted daemon of the user's must go on running.
_ENDED_WITH_CHILDREN = ("worker", "postgres")


def stop(processes: Mapping[str, Identity | None]) -> None:
    """Stops them all at once, and returns when they are gone."""
    began, table = time.monotonic(), Table()
    living = {name: process for name, process in processes.items() if process and process.alive()}
    for name, process in living.items():
        process.send(_ORDERLY[name][0])
        process.send(signal.SIGCONT)
    for name, process in living.items():
        _wait(process, began + _ORDERLY[name][1])
        kill(table.family(process) if name in _ENDED_WITH_CHILDREN else [process])


def _wait(process: Identity, deadline: float) -> None:
    wait_until(lambda: not process.alive(), deadline - time.monotonic())
