"""Runs the injector, and replaces it when it dies or falls silent.

The injector is a fork of the guardian. It has nothing to import, so it is undoing faults within moments even on a
busy host, and it still starts after the installation has been changed under it.
"""

import logging
import os
import select
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NoReturn

import psutil

from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.control import options, server
from drillyard.targets.injector.control.sweep import sweep
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)

STOPPED_SECONDS = 1.5
SILENT_SECONDS = 4.0
STARVED_SECONDS = 60.0
_TICK = 0.1
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Silence:
    """Tells an injector that is stuck from one that only waits for a processor, which a new one would do too."""

    def __init__(self) -> None:
        self._stopped = self._unexplained = self._total = 0.0

    def broken(self) -> None:
        self._stopped = self._unexplained = self._total = 0.0

    def add(self, elapsed: float, states: set[str], worked: float) -> str | None:
        """`states` are its threads' now, and `worked` its processor time meanwhile. Gives a reason to replace it."""
        # If the guardian overslept, the whole host was held up, and that is no sign against the injector.
        elapsed = min(elapsed, 3 * _TICK)
        self._total += elapsed
        self._unexplained += worked if "R" in states else elapsed
        self._stopped = self._stopped + elapsed if states and states <= {"T", "t"} else 0.0
        if self._stopped >= STOPPED_SECONDS:
            return "is frozen"
        if self._unexplained >= SILENT_SECONDS or self._total >= STARVED_SECONDS:
            return f"has not responded for {self._total:.0f}s"
        return None


class _Guardian:
    def __init__(self, given: options.Options) -> None:
        self._given = given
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
                log.warning("the injector exited with status %s; starting a new one", code)
            failures, first = 0 if self._came_up else failures + 1, False
            if failures > 1 and not self._stopping:
                # An injector that cannot come up must not leave its predecessor's faults in place.
                self._sweep(stop_processes=False)
                identity.wait_until(lambda: self._stopping, min(0.1 * 2.0 ** min(failures, 10), 5.0))
            if self._stopping:
                return options.UNCLEAN if self._sweep(stop_processes=True) else 0

    def _sweep(self, stop_processes: bool) -> list[str]:
        leftovers = sweep(self._given.state, stop_processes=stop_processes)
        for leftover in leftovers:
            log.error("%s", leftover)
        return leftovers

    def _run_once(self, first: bool) -> int:
        pulse, theirs = os.pipe()
        os.set_blocking(theirs, False)
        # Held back, or a signal meant for the child could still reach the guardian's handler there.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            if (pid := os.fork()) == 0:
                self._become_injector(theirs, mask, first)
        except OSError as error:
            log.error("the injector cannot be started: %s", error)
            os.close(pulse)
            return options.CANNOT_START
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(theirs)
        try:
            self._watch(pid, pulse)
        finally:
            os.close(pulse)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _become_injector(self, pulse: int, mask: Iterable[int], first: bool) -> NoReturn:
        code = 1
        try:
            # A session of its own, so that a terminal's signals reach it only through the guardian.
            os.setsid()
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            # The guardian's locks must end with the guardian.
            for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, pulse}:
                with suppress(OSError):
                    os.close(descriptor)
            code = server.serve(self._given, pulse, first)
        finally:
            # Never back into the guardian's code, and with no wait for a thread that hangs in a read.
            os._exit(code)

    def _watch(self, pid: int, pulse: int) -> None:
        """Returns once the child is dead or killed. It is not yet reaped, so its pid stays its own."""
        known, silence, told = Identity.of(pid), Silence(), False
        looked, worked = time.monotonic(), 0.0
        while known and known.alive():
            if self._stopping and not told:
                os.kill(pid, signal.SIGTERM)
                told = True
            heard = None
            if select.select([pulse], [], [], _TICK)[0]:
                heard = os.read(pulse, 65_536)
                if not heard:
                    time.sleep(0.01)  # It is on its way out.
            before, looked = looked, time.monotonic()
            worked_before, worked = worked, _processor_time(pid) or worked
            if heard:
                self._came_up |= options.STARTED in heard
                silence.broken()
            elif reason := silence.add(looked - before, known.states(), worked - worked_before):
                log.error("the injector %s; killing it and starting a new one, which undoes its faults", reason)
                os.kill(pid, signal.SIGKILL)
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
            log.warning(
                (
                    "an injector (pid %s) is still running from before its guardian died; killing it and starting a "
                    "new one"
                ),
                orphan.pid,
            )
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
    guardian = _Guardian(given)
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` is respected.
            signal.signal(number, guardian.stop)
    server.warm_up()
    return guardian.run()
