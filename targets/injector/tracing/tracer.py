"""Traces some processes and all that they start. Its arguments are a fault's kind, its settings in JSON, and the pids.

It prints `on` once the fault is, or else why not, and then a line for each hit. It ends on SIGTERM or with its parent.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from drillyard.targets.injector.tracing import ptrace
from drillyard.targets.injector.tracing.clock import RealClock, SteppedClock
from drillyard.targets.injector.tracing.descriptors import NoDescriptors
from drillyard.targets.injector.tracing.disk import FullDisk
from drillyard.targets.injector.tracing.dns import BadDns
from drillyard.targets.injector.tracing.interference import AtExit, Interference

_KINDS: dict[str, Callable[..., Interference]] = {
    "disk_full": FullDisk,
    "open_files": NoDescriptors,
    "clock": SteppedClock,
    "dns": BadDns,
    "real_clock": RealClock,
}
_AT_A_CALL = signal.SIGTRAP | 0x80
_STOPS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_TICK, _WIND_DOWN, _STOP_WITHIN = 0.01, 0.15, 2.0


class _Tracer:
    def __init__(self, fault: Interference) -> None:
        self._fault = fault
        self._at_exit: dict[int, AtExit] = {}
        self._held: dict[int, float] = {}
        self._end_at = float("inf")

    def end(self, *_: object) -> None:
        self._fault.is_ending, self._end_at = True, min(self._end_at, time.monotonic() + _WIND_DOWN)

    def attach(self, pids: list[int]) -> None:
        threads: dict[int, int] = {}
        while fresh := {thread: pid for pid in pids for thread in _threads_of(pid) if thread not in threads}:
            threads |= fresh
            for thread in fresh:
                _seize(thread)
        stopped: dict[int, int] = {}
        deadline = time.monotonic() + _STOP_WITHIN
        # One that waits in the kernel may not stop in time, and can do no harm from there.
        while threads.keys() - stopped.keys() and time.monotonic() < deadline:
            thread, status = os.waitpid(-1, ptrace.ALL_THREADS | os.WNOHANG)
            stopped |= {thread: status} if thread else {}
            time.sleep(0 if thread else 0.001)
        try:
            for pid in pids:
                if own := [it for it, status in stopped.items() if threads.get(it) == pid and os.WIFSTOPPED(status)]:
                    self._fault.prepare(own)
        finally:
            for thread, status in stopped.items():
                self._handle(thread, status)

    def run(self, parent: int) -> None:
        while (now := time.monotonic()) < self._end_at:
            for thread in [thread for thread, until in self._held.items() if until < now or self._fault.is_ending]:
                del self._held[thread]
                with suppress(OSError):
                    ptrace.resume(thread)
            thread, status = os.waitpid(-1, ptrace.ALL_THREADS | os.WNOHANG)
            if thread:
                self._handle(thread, status)
            else:
                signal.sigtimedwait([signal.SIGCHLD], _TICK)
            if os.getppid() != parent:
                self.end()

    def _handle(self, thread: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            self._at_exit.pop(thread, None)
            return
        number, event = os.WSTOPSIG(status), status >> 16
        # The thread may have been killed, or have passed a bad address or descriptor.
        with suppress(OSError, OverflowError):
            if number == _AT_A_CALL:
                self._at_a_call(thread)
            elif event == ptrace.EXEC_EVENT and not self._fault.is_ending:
                self._fault.prepare([thread])
        with suppress(OSError):
            if event == ptrace.STOP_EVENT and number in _STOPS:
                ptrace.stay_stopped(thread)
            elif thread not in self._held:
                ptrace.resume(thread, 0 if event or number == _AT_A_CALL else number)

    def _at_a_call(self, thread: int) -> None:
        found, at_exit = ptrace.call_or_result(thread), self._at_exit.pop(thread, None)
        if isinstance(found, ptrace.Call):
            if callable(plan := self._fault.enter(found)):
                self._at_exit[thread] = plan
            elif plan:
                self._held[thread] = time.monotonic() + plan
        elif at_exit and found is not None:
            at_exit(found)


def _threads_of(pid: int) -> list[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def _seize(thread: int) -> None:
    try:
        ptrace.seize(thread)
    except ProcessLookupError:
        pass
    except PermissionError:
        with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{thread}/status") as file:
            # A thread that a traced one started is traced already.
            if f"TracerPid:\t{os.getpid()}\n" not in (status := file.read()) and "State:\tZ" not in status:
                raise


def _say(text: str) -> None:
    """A pipe that is full loses a hit, where waiting for it would stall the process."""
    with suppress(OSError):
        os.write(1, f"{text.encode('unicode_escape').decode()[:500]}\n".encode())


def main() -> None:
    kind, settings, parent, *pids = sys.argv[1:]
    os.set_blocking(1, False)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    tracer = _Tracer(_KINDS[kind](lambda text: _say(f"hit {text}"), **json.loads(settings)))
    signal.signal(signal.SIGTERM, tracer.end)
    with suppress(ChildProcessError):  # Every traced process has ended.
        try:
            tracer.attach(list(map(int, pids)))
        except ChildProcessError:
            raise
        except OSError as error:
            sys.exit(f"cannot be traced: {error.strerror or error}")
        _say("on")
        if kind != "real_clock":
            tracer.run(int(parent))
