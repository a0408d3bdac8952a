"""A full disk: each write to a file fails."""

import errno
import os
import stat
from collections.abc import Callable

from drillyard.targets.injector.tracing.interference import AtExit, Interference
from drillyard.targets.injector.tracing.ptrace import Call

_WRITES = {1: 0, 18: 0, 20: 0, 296: 0, 328: 0, 285: 0, 40: 0, 275: 2, 326: 2}
"""For each kind of write, and fallocate, sendfile, splice and copy_file_range: which argument is the file."""
_NOT_ON_A_DISK = ("/proc/", "/sys/", "/dev/", "/memfd:")


class FullDisk(Interference):
    def __init__(self, hit: Callable[[str], None], path: str | None) -> None:
        super().__init__(hit)
        self._path = path and os.path.realpath(path)
        self._output: set[str] | None = None

    def prepare(self, threads: list[int]) -> None:
        # Drillyard sends a process's output to a file, where a supervisor would use a pipe.
        if self._output is None:
            links = [f"/proc/{threads[0]}/fd/{descriptor}" for descriptor in (1, 2)]
            self._output = {os.readlink(link) for link in links if os.path.lexists(link)}

    def enter(self, call: Call) -> AtExit | None:
        if self.is_ending or call.number not in _WRITES:
            return None
        link = f"/proc/{call.thread}/fd/{call.arguments[_WRITES[call.number]] & 0xFFFFFFFF}"
        name = os.readlink(link)
        if self._path:
            chosen = name == self._path or name.startswith(self._path.rstrip("/") + "/")
        else:
            chosen = name.startswith("/") and not name.startswith(_NOT_ON_A_DISK) and name not in (self._output or ())
        if not (chosen and stat.S_ISREG(os.stat(link).st_mode)):
            return None
        self.hit(f"write to {os.path.basename(name)}")
        return self.fail(call, errno.ENOSPC)
