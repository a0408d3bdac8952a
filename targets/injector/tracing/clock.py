"""A wall clock that is off by whole seconds."""

import time
from collections.abc import Callable
from functools import partial

from drillyard.targets.injector.tracing import ptrace, vdso
from drillyard.targets.injector.tracing.interference import AtExit, Interference
from drillyard.targets.injector.tracing.ptrace import Call

_WALL_CLOCKS = (0, 5, 8, 11)
_FUTEX, _CLOCK_NANOSLEEP, _MQ_TIMEDSEND, _MQ_TIMEDRECEIVE, _TIMERFD_SETTIME = 202, 230, 242, 243, 286
_BY_THE_WALL_CLOCK, _WAITS_UNTIL, _LOCK_PI, _ABSOLUTE = 0x100, (9, 11, 13), 6, 1


class SteppedClock(Interference):
    def __init__(self, hit: Callable[[str], None], offset: float) -> None:
        super().__init__(hit)
        self._offset, self._was_read = int(offset), False

    def prepare(self, threads: list[int]) -> None:
        vdso.divert(threads)

    def enter(self, call: Call) -> AtExit | None:
        first, second = call.arguments[:2]
        if call.number == vdso.CLOCK_GETTIME and first & 0xFFFFFFFF in _WALL_CLOCKS:
            return partial(self._step, call, second)
        if call.number in (vdso.GETTIMEOFDAY, vdso.TIME):
            return partial(self._step, call, first)
        return self._keep_its_length(call.thread, address) if (address := _wall_deadline(call)) else None

    def _step(self, call: Call, address: int, result: int) -> None:
        if result < 0 or self.is_ending:
            return
        if address:
            ptrace.set_word(call.thread, address, ptrace.word(call.thread, address) + self._offset)
        if call.number == vdso.TIME:
            ptrace.set_result(call.thread, result + self._offset)
        if not self._was_read:
            self._was_read = True
            self.hit("reading of the time")

    def _keep_its_length(self, thread: int, address: int) -> AtExit | None:
        """The kernel would compare a time that was worked out from the stepped clock with the real one."""
        deadline, now = ptrace.word(thread, address), time.time()
        if not deadline or abs(deadline - now - self._offset) > abs(deadline - now):
            return None
        ptrace.set_word(thread, address, deadline - self._offset)
        # A wait that wakes early is made again with the same deadline.
        return lambda _: None if self.is_ending else ptrace.set_word(thread, address, deadline)


class RealClock(Interference):
    """Takes back the one change that outlasts a tracer."""

    def prepare(self, threads: list[int]) -> None:
        if vdso.is_diverted(threads[0]):
            vdso.divert(threads, back=True)


def _wall_deadline(call: Call) -> int:
    """Where the call has the date and time until which it waits, or 0."""
    first, flags, third, fourth, fifth, _ = call.arguments
    if call.number == _FUTEX:
        return fourth * (
            flags & 0x7F == _LOCK_PI or (flags & 0x7F in _WAITS_UNTIL and bool(flags & _BY_THE_WALL_CLOCK))
        )
    if call.number == _CLOCK_NANOSLEEP:
        return third * (first & 0xFFFFFFFF in _WALL_CLOCKS and flags & _ABSOLUTE)
    if call.number == _TIMERFD_SETTIME and flags & _ABSOLUTE:
        with open(f"/proc/{call.thread}/fdinfo/{first & 0xFFFFFFFF}") as about:
            return (third + 16) * ("clockid: 0\n" in about.read())
    return fifth * (call.number in (_MQ_TIMEDSEND, _MQ_TIMEDRECEIVE))
