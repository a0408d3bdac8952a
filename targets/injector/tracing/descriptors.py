"""A process that has run out of descriptors: each call that would make one fails with EMFILE.

Lowering its real limit would do the same, but nothing would then show whether it ever met that limit.
"""

import errno
import itertools
import os
from collections.abc import Callable

from drillyard.targets.injector.tracing.interference import AtExit, Interference
from drillyard.targets.injector.tracing.ptrace import Call

_CALLS = {
    "open a file": (2, 85, 257, 437),
    "open a socket": (41, 53),
    "accept a connection": (43, 288),
    "open a pipe": (22, 293),
    "copy a descriptor": (32,),
    "wait for events": (213, 253, 283, 284, 290, 291, 294),
}
_WHAT = {number: what for what, numbers in _CALLS.items() for number in numbers}


class NoDescriptors(Interference):
    def __init__(self, hit: Callable[[str], None], limit: int | None) -> None:
        super().__init__(hit)
        self._limit = limit
        self._limits: dict[int, int] = {}

    def prepare(self, threads: list[int]) -> None:
        self._limits |= dict.fromkeys(set(threads) - self._limits.keys(), self._limit or _first_free(threads[0]))

    def enter(self, call: Call) -> AtExit | None:
        if self.is_ending or call.number not in _WHAT or not self._limits:
            return None
        # A thread or a child that was started under the fault has inherited its limit.
        if _first_free(call.thread) < self._limits.get(call.thread, max(self._limits.values())):
            return None
        self.hit(f"could not {_WHAT[call.number]}")
        return self.fail(call, errno.EMFILE)


def _first_free(thread: int) -> int:
    """A limit bounds a descriptor's number, and the kernel gives the lowest that is free."""
    used = set(os.listdir(f"/proc/{thread}/fd"))
    return next(number for number in itertools.count() if str(number) not in used)
