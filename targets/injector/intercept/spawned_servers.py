"""Puts a relay between a program and a child that it talks to on stdin and stdout, since that may be an MCP server.

The launcher calls this while the child waits in `execve`, so it uses the standard library alone.
"""

import fcntl
import os
import socket
import stat
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from drillyard.targets.injector.intercept.relay import Relay, server_name

_ADD_DESCRIPTOR, _AT_THIS_NUMBER = 0x40182103, 1
_MOST_WORDS, _LONGEST_WORD = 50, 500


def interpose(
    listener: int,
    call: int,
    child: int,
    arguments: int,
    take: Callable[[int], int],
    greeting: Callable[[str], bytes],
    entrance: int,
) -> None:
    """`call` is the seccomp notification, `arguments` the address of argv, and `take` copies a child's descriptor."""
    parent = int(Path(f"/proc/{child}/status").read_text().partition("PPid:")[2].split()[0])
    with ExitStack() as unused:
        stdin, stdout = (_closed_by(unused, take(number)) for number in (0, 1))
        # In a shell's pipeline or loop, others read the same input, and a relay would take it from them.
        if not (_leads_to(parent, stdin, os.O_WRONLY) and _leads_to(parent, stdout, os.O_RDONLY)):
            return
        with suppress(OSError):
            if os.path.samestat(os.fstat(stdout), os.stat(f"/proc/{child}/fd/2")):
                return
        name = server_name(_command(child, arguments))
        (its_stdin, to_child), (from_child, its_stdout) = os.pipe(), os.pipe()
        for ours in to_child, from_child:
            _closed_by(unused, ours)
        with ExitStack() as handed_over:
            for number, end in enumerate([_closed_by(handed_over, it) for it in (its_stdin, its_stdout)]):
                # From Linux 5.9.
                fcntl.ioctl(listener, _ADD_DESCRIPTOR, struct.pack("QIIII", call, _AT_THIS_NUMBER, end, number, 0))
        unused.pop_all()

    def connect() -> socket.socket | None:
        with suppress(OSError):
            link = socket.create_connection(("127.0.0.1", entrance))
            link.sendall(greeting(name))
            return link
        return None

    for descriptor in stdin, stdout:
        os.set_blocking(descriptor, True)
    Relay((stdin, stdout), (from_child, to_child), connect).start()


def _closed_by(stack: ExitStack, descriptor: int) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def _leads_to(parent: int, descriptor: int, mode: int) -> bool:
    """Whether the parent has the other end. Node gives its children socket pairs, and most programs give pipes."""
    about = os.fstat(descriptor)
    if stat.S_ISSOCK(about.st_mode):
        with socket.socket(fileno=os.dup(descriptor)) as pair:
            maker = struct.unpack("3i", pair.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            return pair.family == socket.AF_UNIX and not pair.getpeername() and bool(maker == parent)
    for number in os.listdir(f"/proc/{parent}/fd") if stat.S_ISFIFO(about.st_mode) else ():
        with suppress(OSError):
            if os.readlink(f"/proc/{parent}/fd/{number}") == f"pipe:[{about.st_ino}]":
                flags = Path(f"/proc/{parent}/fdinfo/{number}").read_text().partition("flags:")[2].split()[0]
                if int(flags, 8) & os.O_ACCMODE == mode:
                    return True
    return False


def _command(child: int, arguments: int) -> list[str]:
    words = []
    with open(f"/proc/{child}/mem", "rb", buffering=0) as memory:
        for place in range(_MOST_WORDS):
            if not (address := struct.unpack("P", os.pread(memory.fileno(), 8, arguments + 8 * place))[0]):
                break
            words.append(os.fsdecode(os.pread(memory.fileno(), _LONGEST_WORD, address).partition(b"\0")[0]))
    # `drillyard mcp -- COMMAND` runs its command directly here.
    return words[words.index("--") + 1 :] if "--" in words and "mcp" in words[: words.index("--")] else words
