"""Runs the injector, and replaces it when it dies or falls silent. It imports little, so that little can fail."""

import logging
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from drillyard.targets.injector import identity, options
from drillyard.targets.injector.identity import Identity
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)

STOPPED_SECONDS = 1.5
SILENT_SECONDS = 4.0
STARTING_SECONDS = 60.0
STARVED_SECONDS = 60.0
_TICK = 0.1


class Silence:
    """Tells an injector that is stuck from one that only waits for a processor, which a new one would do too."""

    def __init__(self) -> None:
        self._allowed = STARTING_SECONDS
        self._stopped = self._own_fault = self._total = 0.0

    def broken(self) -> None:
        self._allowed = SILENT_SECONDS
        self._stopped = self._own_fault = self._total = 0.0

    def add(self, elapsed: float, states: set[str], worked: float) -> str | None:
        """`states` are its threads' now, and `worked` its processor time meanwhile. Gives a reason to replace it."""
        # If the guardian overslept, the whole host was held up, and that is no sign against the injector.
        elapsed = min(elapsed, 3 * _TICK)
        self._total += elapsed
        self._own_fault += worked if "R" in states else elapsed
        self._stopped = self._stopped + elapsed if states and states <= {"T", "t"} else 0.0
        if self._stopped >= STOPPED_SECONDS:
            return "is frozen"
        if self._own_fault >= self._allowed or self._total >= STARVED_SECONDS:
            return f"has been silent for {self._total:.0f}s"
        return None


class _Guardian:
    def __init__(self, folder: State, argv: Sequence[str]) -> None:
        self._folder, self._argv = folder, argv
        self._stopping = False
        self._came_up = False

    def stop(self, *_: object) -> None:
        self._stopping = True

    def run(self) -> int:
        failures, first = 0, True
        while True:
            self._came_up = False
            code = self._run_once(first)
            if (first and code == options.CANNOT_START) or (self._stopping and code in (0, options.UNCLEAN)):
                return code
            if not self._stopping:
                log.warning("the injector ended with status %s, and is started again", code)
            failures, first = 0 if self._came_up else failures + 1, False
            if failures > 1 and not self._stopping:
                # An injector that cannot come up must not leave its predecessor's faults in place.
                self._sweep(stop_processes=False)
                identity.wait_until(lambda: self._stopping, min(0.1 * 2.0 ** min(failures, 10), 5.0))
            if self._stopping:
                return options.UNCLEAN if self._sweep(stop_processes=True) else 0

    def _sweep(self, stop_processes: bool) -> list[str]:
        from drillyard.targets.injector.sweep import sweep

        leftovers = sweep(self._folder.root, stop_processes=stop_processes)
        for leftover in leftovers:
            log.error("%s", leftover)
        return leftovers

    def _run_once(self, first: bool) -> int:
        pulse, theirs = os.pipe()
        os.set_blocking(theirs, False)
        command = [sys.executable, "-P", "-m", "drillyard.targets.injector.server", *self._argv, f"--pulse={theirs}"]
        try:
            # A session of its own, so that a terminal's signals reach it only through the guardian.
            child = subprocess.Popen(
                command if first else [*command, "--again"],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs],
                start_new_session=True,
            )
        except OSError as error:
            log.error("the injector cannot be started: %s", error)
            os.close(pulse)
            return options.CANNOT_START
        finally:
            os.close(theirs)
        try:
            self._watch(child, pulse)
        finally:
            os.close(pulse)
        return child.wait()

    def _watch(self, child: subprocess.Popen[bytes], pulse: int) -> None:
        known, silence, told = Identity.of(child.pid), Silence(), False
        looked, worked = time.monotonic(), 0.0
        while known and child.poll() is None:
            if self._stopping and not told:
                child.terminate()
                told = True
            heard = None
            if select.select([pulse], [], [], _TICK)[0]:
                heard = os.read(pulse, 65_536)
                if not heard:
                    time.sleep(0.01)  # It is on its way out.
            before, looked = looked, time.monotonic()
            worked_before, worked = worked, _processor_time(child.pid) or worked
            if heard:
                self._came_up |= options.STARTED in heard
                silence.broken()
            elif reason := silence.add(looked - before, known.states(), worked - worked_before):
                log.error("the injector %s, and is replaced", reason)
                child.kill()
                return


def _processor_time(pid: int) -> float | None:
    with suppress(psutil.Error):
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system
    return None


def _claim_folder(folder: State) -> str | None:
    """Gives the reason if it cannot be had."""
    try:
        folder.prepare()
        # The injector's lock is made now, while there is room for it.
        if (lock := folder.try_lock("injector")) is not None:
            os.close(lock)
        if folder.try_lock("guardian") is None:
            return f"another injector already runs on {folder.root}"
        if (orphan := Identity.read(folder.identity)) and orphan.alive():
            log.warning("the injector of an earlier guardian (pid %s) is replaced", orphan.pid)
            identity.kill([orphan])
    except OSError as error:
        return f"the injector cannot use {folder.root}: {error.strerror or error}"
    return None


def main(argv: Sequence[str]) -> int:
    """Returns 0 after a clean shutdown, 2 if the injector cannot start, and 4 if a fault may be left."""
    given = options.parse(argv)
    options.log_to_stderr()
    folder = State(given.state)
    if problem := _claim_folder(folder) if os.environ.get(options.TOKEN) else f"{options.TOKEN} is unset or empty":
        log.error("%s", problem)
        return options.CANNOT_START
    guardian = _Guardian(folder, argv)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` is respected.
            signal.signal(number, guardian.stop)
    return guardian.run()
