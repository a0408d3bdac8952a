"""Ending services, whether they are this process's children or were orphaned by a killed supervisor."""

import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress

import psutil

from drillyard.cli.stack.home import Running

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
_AFTER_KILL = 10.0


def stop(processes: Mapping[str, Running | None]) -> None:
    """Stops them all at once, and returns when they are gone."""
    began = time.monotonic()
    families = {name: _family(name, process) for name, process in processes.items() if process and process.alive()}
    for name, (process, *_) in families.items():
        _signal(process, _ORDERLY[name][0])
        _signal(process, signal.SIGCONT)
    for name, family in families.items():
        _wait(family[0], began + _ORDERLY[name][1])
        for process in family:
            _signal(process, signal.SIGKILL)
            _wait(process, time.monotonic() + _AFTER_KILL)


def _family(name: str, process: Running) -> list[Running]:
    if name in _ENDED_WITH_CHILDREN:
        with suppress(psutil.Error):
            return [process, *(Running.of(child.pid) for child in psutil.Process(process.pid).children(recursive=True))]
    return [process]


def _signal(process: Running, number: int) -> None:
    if process.alive():
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)


def _wait(process: Running, deadline: float) -> None:
    while process.alive() and time.monotonic() < deadline:
        time.sleep(0.01)
