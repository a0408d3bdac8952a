"""Programs read the time from the vDSO, a page of the kernel's code, with no system call that a tracer could see.

This makes one process's copy of that page ask the kernel. Left in place, the change would cost only a little speed.
"""

import ctypes
import errno
import os
import struct
from functools import cache

from drillyard.targets.injector.tracing import ptrace

CLOCK_GETTIME, GETTIMEOFDAY, TIME = 228, 96, 201
_FUNCTIONS = {"__vdso_clock_gettime": CLOCK_GETTIME, "__vdso_gettimeofday": GETTIMEOFDAY, "__vdso_time": TIME}
_JUMP, _STUB = 5, 8


def _place(process: int | str) -> tuple[int, int] | None:
    with open(f"/proc/{process}/maps") as maps:
        line = next((line for line in maps if line.endswith("[vdso]\n")), None)
    if line is None:
        return None
    start, end = (int(each, 16) for each in line.split()[0].split("-"))
    return start, end - start


@cache
def _own() -> tuple[bytes, list[int]]:
    """The page as the kernel made it, and where each function starts in it."""
    start, size = _place("self") or (0, 0)
    library = ctypes.CDLL("linux-vdso.so.1")
    places = [(ctypes.cast(library[name], ctypes.c_void_p).value or 0) - start for name in _FUNCTIONS]
    return ctypes.string_at(start, size), places


def _diverted() -> bytes:
    page, places = _own()
    changed, stub = bytearray(page), len(page) - _STUB * len(places)
    if any(page[stub:]):
        raise OSError(errno.ENOSPC, "this kernel's vDSO has no room for Drillyard's change")
    for place, number in zip(places, _FUNCTIONS.values(), strict=True):
        changed[stub : stub + _STUB] = struct.pack("<BI3s", 0xB8, number, b"\x0f\x05\xc3")  # mov eax; syscall; ret
        changed[place : place + _JUMP] = struct.pack("<Bi", 0xE9, stub - place - _JUMP)
        stub += _STUB
    return bytes(changed)


def _restored() -> bytes:
    """The stubs stay, since a thread may be inside one."""
    page, places = _own()
    return page[: -_STUB * len(places)] + _diverted()[-_STUB * len(places) :]


def is_diverted(process: int) -> bool:
    place = _place(process)
    return place is not None and ptrace.read(process, *place) == _diverted()


def divert(threads: list[int], *, back: bool = False) -> None:
    """For all the threads of a process, which are stopped."""
    if (place := _place(threads[0])) is None:
        return  # It makes system calls already.
    if ptrace.read(threads[0], *place) not in (_own()[0], _diverted(), _restored()):
        raise OSError(errno.ENOEXEC, "it is not a 64-bit program, or another tool has changed its clock")
    for thread in threads:
        while any(0 < ptrace.instruction(thread) - place[0] - start < _JUMP for start in _own()[1]):
            ptrace.step(thread)
    with open(f"/proc/{threads[0]}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), _restored() if back else _diverted(), place[0])
