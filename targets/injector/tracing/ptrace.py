"""The parts of ptrace(2) that the tracer uses, on x86-64."""

import ctypes
import os
import struct
from typing import NamedTuple

_PEEK, _POKE, _PEEK_USER, _POKE_USER, _STEP, _UNTIL_CALL = 2, 5, 3, 6, 9, 24
_SEIZE, _INTERRUPT, _LISTEN, _CALL_INFO = 0x4206, 0x4207, 0x4208, 0x420E
_FOLLOW_CHILDREN_AND_EXEC = 0x1F
_RESULT, _NUMBER, _INSTRUCTION = 80, 120, 128
_X86_64 = 0xC000003E
ALL_THREADS = 0x40000000
EXEC_EVENT, STOP_EVENT = 4, 128

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.restype, _libc.ptrace.argtypes = ctypes.c_long, [ctypes.c_long] * 4
_info = ctypes.create_string_buffer(88)


class Call(NamedTuple):
    thread: int
    number: int
    arguments: tuple[int, ...]


def _request(request: int, thread: int, address: int = 0, data: int = 0) -> int:
    ctypes.set_errno(0)
    result: int = _libc.ptrace(request, thread, address, data)
    if result == -1 and (error := ctypes.get_errno()):
        raise OSError(error, os.strerror(error))
    return result


def seize(thread: int) -> None:
    _request(_SEIZE, thread, 0, _FOLLOW_CHILDREN_AND_EXEC)
    _request(_INTERRUPT, thread)


def resume(thread: int, signal: int = 0) -> None:
    _request(_UNTIL_CALL, thread, 0, signal)


def stay_stopped(thread: int) -> None:
    _request(_LISTEN, thread)


def step(thread: int) -> None:
    _request(_STEP, thread)
    os.waitpid(thread, ALL_THREADS)


def call_or_result(thread: int) -> Call | int | None:
    """At a system call's entry the call, and at its exit the result."""
    _request(_CALL_INFO, thread, len(_info), ctypes.addressof(_info))
    moment, architecture, number, *arguments = struct.unpack_from("B3xI16xq6Q", _info)
    if architecture != _X86_64:
        return None
    return Call(thread, number, tuple(arguments)) if moment == 1 else number if moment == 2 else None


def fail(thread: int, error: int) -> None:
    """At a call's entry. The result is set now too, in case the tracer dies before the exit."""
    _request(_POKE_USER, thread, _RESULT, -error)
    _request(_POKE_USER, thread, _NUMBER, -1)


def set_result(thread: int, result: int) -> None:
    _request(_POKE_USER, thread, _RESULT, result)


def instruction(thread: int) -> int:
    return _request(_PEEK_USER, thread, _INSTRUCTION)


def word(thread: int, address: int) -> int:
    return _request(_PEEK, thread, address)


def set_word(thread: int, address: int, value: int) -> None:
    _request(_POKE, thread, address, value)


def read(thread: int, address: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
