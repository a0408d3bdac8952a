"""What a traced fault decides about each system call."""

from collections.abc import Callable

from drillyard.targets.injector.tracing import ptrace
from drillyard.targets.injector.tracing.ptrace import Call

AtExit = Callable[[int], None]
"""Is given the call's result, before the process is."""


class Interference:
    """As it stands, it changes nothing."""

    def __init__(self, hit: Callable[[str], None]) -> None:
        self.hit = hit
        self.is_ending = False
        """The fault is off, and the tracer only sees through what it has begun."""

    def prepare(self, threads: list[int]) -> None:
        """For the threads of one program, which are all stopped. Raises OSError if the fault cannot work on it."""

    def enter(self, call: Call) -> AtExit | float | None:
        """A number holds the call back for so many seconds."""
        return None

    def fail(self, call: Call, error: int) -> AtExit:
        ptrace.fail(call.thread, error)
        # A seccomp filter may answer the skipped call with an error of its own.
        return lambda _: ptrace.set_result(call.thread, -error)
