"""Ending services, whether they are this process's children or were orphaned by a killed supervisor."""

import signal
import time
from collections.abc import Mapping

from drillyard.stack.services import PROCESSES
from drillyard.system.identity import Identity, Table, kill, wait_until


def stop(processes: Mapping[str, Identity | None]) -> None:
    """Stops them all at once, and returns when they are gone."""
    began, table = time.monotonic(), Table()
    living = {name: process for name, process in processes.items() if process and process.alive()}
    for name, process in living.items():
        process.send(PROCESSES[name].stop_signal)
        process.send(signal.SIGCONT)
    for name, process in living.items():
        _wait(process, began + PROCESSES[name].stop_within)
        kill(table.family(process) if PROCESSES[name].kill_children else [process])


def _wait(process: Identity, deadline: float) -> None:
    wait_until(lambda: not process.alive(), deadline - time.monotonic())
