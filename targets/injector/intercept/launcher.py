"""Runs a program so that its connections reach the injector. Usage: launcher.py SETTINGS PROCESS COMMAND...

The program runs under a seccomp filter, which stops each `connect` and asks this process. This process takes the
program's socket, connects it to the injector's entrance, and writes a greeting there that says where it wanted to go.
It also stops each `execve`, to find MCP servers.
When the injector dies, this process ends the program with all its descendants.

It starts once for every job, so it is one file, and imports only what starts fast. With no arguments, it exits 0 if
the kernel allows all this, and otherwise prints why not.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import ctypes
import errno
import fcntl
import marshal
import os
import select
import struct
import sys
import time
from collections import namedtuple

GREETING_BYTES = 256
"""`HOST PORT PROCESS JOB`, filled up with spaces. A greeting of spaces alone only keeps watch on the injector."""
_Numbers = namedtuple("_Numbers", "architecture seccomp connect listen sendto sendmsg sendmmsg execve")
_NUMBERS = {
    "x86_64": _Numbers(0xC000003E, 317, 42, 50, 44, 46, 307, 59),
    "aarch64": _Numbers(0xC00000B7, 277, 203, 201, 206, 211, 269, 221),
}
_IO_URING_SETUP, _PIDFD_OPEN, _PIDFD_GETFD = 425, 434, 438
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_ALLOW, _ASK, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_FAST_OPEN = 0x20000000
_DNS = 53
_MAPPED = bytes(10) + b"\xff\xff"
_ENTRANCE_OPENS_WITHIN = 10.0
_PROCEED = None
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _install_filter(numbers: _Numbers) -> int:
    load, equals, at_least, answer = 0x20, 0x15, 0x35, 0x06
    # Each jump counts the instructions to skip if its test holds, and if it does not.
    program = [
        (load, 0, 0, 4),
        (equals, 0, 15, numbers.architecture),
        (load, 0, 0, 0),
        (at_least, 13, 0, 0x40000000),  # The x32 calls have other numbers.
        (equals, 12, 0, _IO_URING_SETUP),  # io_uring connects with no system call.
        (equals, 10, 0, numbers.execve),
        (equals, 9, 0, numbers.connect),
        (equals, 8, 0, numbers.listen),
        (equals, 7, 0, numbers.sendmsg),
        (equals, 6, 0, numbers.sendmmsg),
        (equals, 0, 4, numbers.sendto),
        (load, 0, 0, 48),  # Its address argument, which a plain `send` leaves null.
        (equals, 0, 3, 0),
        (load, 0, 0, 52),
        (equals, 0, 1, 0),
        (answer, 0, 0, _ALLOW),
        (answer, 0, 0, _ASK),
        (answer, 0, 0, _ERRNO | errno.ENOSYS),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    whole = struct.pack("HP", len(program), ctypes.addressof(code))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # The second flag, from Linux 5.19, keeps a signal from interrupting a call that is being answered.
    listener: int = _libc.syscall(numbers.seccomp, 1, _NEW_LISTENER | _WAIT_KILLABLE, whole)
    return listener if listener >= 0 else _checked(_libc.syscall(numbers.seccomp, 1, _NEW_LISTENER, whole))


def _descriptor_of(thread: int, descriptor: int) -> int:
    # Not os.pidfd_open, which the Pythons of conda and uv are built without.
    if (handle := _libc.syscall(_PIDFD_OPEN, thread, 0)) < 0:
        with open(f"/proc/{thread}/status", "rb", buffering=0) as status:
            handle = _checked(_libc.syscall(_PIDFD_OPEN, int(status.read(1024).partition(b"Tgid:")[2].split()[0]), 0))
    try:
        return _checked(_libc.syscall(_PIDFD_GETFD, handle, descriptor, 0))
    finally:
        os.close(handle)


def _read(thread: int, address: int, size: int) -> bytes:
    found = ctypes.create_string_buffer(size)
    ours, theirs = struct.pack("PN", ctypes.addressof(found), size), struct.pack("PN", address, size)
    one, flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    _checked(_libc.process_vm_readv(thread, ours, one, theirs, one, flags))
    return found.raw


def _destination(thread: int, address: int, size: int) -> tuple[bytes, int] | None:
    """Its host, in 4 or 16 bytes, and its port. None unless it is an internet address."""
    raw = _read(thread, address, min(size, 24)) if address and size >= 16 else bytes(2)
    family, port = int.from_bytes(raw[:2], sys.byteorder), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_INET6:
        return raw[8:24].removeprefix(_MAPPED), port
    return (raw[4:8], port) if family == socket.AF_INET else None


def _is_loopback(host: bytes) -> bool:
    return not any(host) or (host[0] == 127 if len(host) == 4 else host == bytes(15) + b"\1")


class _Steering:
    def __init__(self, listener: int, numbers: _Numbers, entrance: int, origin: str) -> None:
        self.listener, self._numbers, self._entrance, self._origin = listener, numbers, entrance, origin
        self._own_listeners: set[int] = set()
        self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 4)  # NETLINK_SOCK_DIAG
        self._greeted: socket.socket | None = None
        # From Linux 6.6, this keeps the program and this process on one processor, which halves a call's cost.
        _libc.ioctl(listener, ctypes.c_ulong(_SET_FLAGS), ctypes.c_ulong(1))

    def answer_one(self) -> None:
        asked = bytearray(80)
        try:
            fcntl.ioctl(self.listener, _RECEIVE, asked)
        except OSError:  # Its caller has gone.
            return
        number, thread, _, call, _, _, *arguments = struct.unpack("QIIiIQ6Q", asked)
        try:
            if call == self._numbers.execve:
                self._relay(number, thread, arguments[1])
            error = _PROCEED if call == self._numbers.execve else self._decide(thread, call, arguments)
        except OSError as problem:
            error = problem.errno or errno.EPERM
        try:  # noqa: SIM105
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", number, 0, -(error or 0), error is _PROCEED))
        except OSError:
            pass
        if self._greeted:
            # The greeting was held back, so that the injector's waking would not delay the program's.
            self._greeted.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
            self._greeted.close()
            self._greeted = None

    def _relay(self, number: int, child: int, command: int) -> None:
        """Whatever goes wrong here, the child must start."""
        try:
            if os.readlink(f"/proc/{child}/fd/0").startswith(("pipe:", "socket:")):
                if (root := __file__.rsplit(os.sep, 5)[0]) not in sys.path:
                    sys.path.append(root)
                from drillyard.targets.injector.intercept.spawned_servers import interpose

                take, greeting = (lambda it: _descriptor_of(child, it)), (lambda it: self._greeting(f"stdio:{it}", 0))
                interpose(self.listener, number, child, command, take, greeting, self._entrance)
        except (OSError, ValueError, struct.error):
            pass

    def _greeting(self, host: str, port: int) -> bytes:
        return f"{host} {port} {self._origin}".encode().ljust(GREETING_BYTES)[:GREETING_BYTES]

    def _decide(self, thread: int, call: int, arguments: list[int]) -> int | None:
        """The call's error number, which is 0 for a success, or `_PROCEED` to let the kernel carry it out."""
        numbers, descriptor = self._numbers, ctypes.c_int(arguments[0]).value
        if call == numbers.connect:
            wanted = _destination(thread, arguments[1], arguments[2] & 0xFFFFFFFF)
            return self._connect(thread, descriptor, *wanted) if wanted else _PROCEED
        if call == numbers.listen:
            own = _descriptor_of(thread, descriptor)
            self._own_listeners.add(os.fstat(own).st_ino)
            os.close(own)
            return _PROCEED
        if call == numbers.sendto:
            flags, addresses = arguments[3], [(arguments[4], arguments[5] & 0xFFFFFFFF)]
        else:
            flags, count = (arguments[2], 1) if call == numbers.sendmsg else (arguments[3], min(arguments[2], 1024))
            addresses = [struct.unpack("PI", _read(thread, arguments[1] + 64 * each, 12)) for each in range(count)]
        for wanted in filter(None, (_destination(thread, *address) for address in addresses)):
            if flags & _FAST_OPEN:
                return errno.EOPNOTSUPP
            if not (_is_loopback(wanted[0]) or wanted[1] == _DNS):
                return errno.ENETUNREACH
        return _PROCEED

    def _connect(self, thread: int, descriptor: int, host: bytes, port: int) -> int | None:
        local = _is_loopback(host)
        # Where nobody listens, the program must hear so: it may have another address to try.
        if local and self._listener_at(host, port) in (None, *self._own_listeners):
            return _PROCEED
        theirs = socket.socket(fileno=_descriptor_of(thread, descriptor))
        try:
            if theirs.type != socket.SOCK_STREAM:
                return _PROCEED if local or port == _DNS else errno.ENETUNREACH
            entrance = "127.0.0.1"
            if theirs.getsockname()[1] and _is_connected(theirs):
                return errno.EISCONN
            if theirs.family == socket.AF_INET6:
                entrance = "::ffff:127.0.0.1"
                if theirs.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
                    theirs.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            if (error := theirs.connect_ex((entrance, self._entrance))) == errno.EINPROGRESS:
                select.select([], [theirs], [], _ENTRANCE_OPENS_WITHIN)
            elif error:
                return error
            name = socket.inet_ntop(socket.AF_INET if len(host) == 4 else socket.AF_INET6, host)
            theirs.send(self._greeting(name, port), socket.MSG_MORE)
            self._greeted = theirs
            return 0
        finally:
            if theirs is not self._greeted:
                theirs.close()

    def _listener_at(self, host: bytes, port: int) -> int | None:
        """The inode of the TCP socket that would accept a connection there. See sock_diag(7)."""
        family = socket.AF_INET if len(host) == 4 else socket.AF_INET6
        host = host if any(host) else b"\x7f\0\0\1" if len(host) == 4 else bytes(15) + b"\1"
        which = struct.pack("!HH16s16sI8s", port, 0, host, b"", 0, b"\xff" * 8)
        self._kernel.send(struct.pack("IHHIIBBBBI", 72, 20, 1, 0, 0, family, socket.IPPROTO_TCP, 0, 0, 0xFFF) + which)
        answer = self._kernel.recv(4096)
        return int.from_bytes(answer[84:88], sys.byteorder) if answer[4] == 20 else None

    def check(self) -> None:
        with_listener = socket.socket()
        with_listener.bind(("127.0.0.1", 0))
        with_listener.listen()
        if self._listener_at(b"\x7f\0\0\1", with_listener.getsockname()[1]) is None:
            raise OSError(errno.ENOSYS, "it does not say which socket listens on a port")


def _is_connected(which: socket.socket) -> bool:
    try:
        which.getpeername()
    except OSError:
        return False
    return True


def _start(command: list[str], numbers: _Numbers | None) -> tuple[int, int]:
    """The program's pid, and the descriptor on which its calls arrive."""
    (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
    if child := os.fork():
        os.close(to_parent)
        said = os.read(from_child, 200).decode()
        if not said.isdigit():
            raise OSError(errno.EPERM, said)
        listener = _descriptor_of(child, int(said)) if numbers else -1
        os.write(to_child, b"go")
        return child, listener
    os.close(to_child)
    try:
        if sys.platform == "linux":
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.write(to_parent, b"%d" % (_install_filter(numbers) if numbers else 0))
    except OSError as error:
        os.write(to_parent, str(error.strerror).encode())
    if os.read(from_parent, 2) and command:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvp(command[0], command)
        except OSError as error:
            os.write(2, f"cannot run {command[0]} in {os.getcwd()}: {error.strerror}\n".encode())
    os._exit(127)


def _end_descendants() -> None:
    """Orphans become this process's children, so when it has none, nothing is left."""
    while sys.platform == "linux":
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{pid}/stat", "rb") as stat:
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(pid), signal.SIGKILL)
            except (OSError, IndexError):
                continue
        time.sleep(0.002)


def _reach_injector(path: str) -> tuple[int, dict[str, str], bool, socket.socket]:
    """A restarted injector may start a process again a moment before it has opened its entrance."""
    limit = time.monotonic() + _ENTRANCE_OPENS_WITHIN
    while True:
        watch = socket.socket()
        try:
            with open(path, "rb") as file:
                port, variables, by_kernel = marshal.load(file)
            watch.connect(("127.0.0.1", port))
            watch.sendall(b" " * GREETING_BYTES)
            return port, variables, by_kernel, watch
        except OSError:
            watch.close()
            if time.monotonic() > limit:
                sys.exit("the program was not started, because Drillyard's injector does not answer")
            time.sleep(0.05)


def _supervise(child: int, watch: socket.socket, steering: _Steering | None, wakeups: int) -> int:
    """The program's wait status."""
    waiting = select.poll()
    for descriptor in (watch.fileno(), wakeups, *([steering.listener] if steering else [])):
        waiting.register(descriptor, select.POLLIN)
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return ended[1]
        signalled = False
        while not signalled:
            for descriptor, events in waiting.poll():
                if descriptor == wakeups:
                    signalled = bool(os.read(wakeups, 1000))
                elif descriptor == watch.fileno():
                    _end_descendants()
                    os.killpg(0, signal.SIGKILL)
                elif steering and events & select.POLLIN:
                    steering.answer_one()
                else:
                    waiting.unregister(descriptor)


def _check_kernel() -> None:
    if sys.platform != "linux" or os.uname().machine not in _NUMBERS:
        sys.exit("it needs Linux on x86-64 or ARM64")
    numbers = _NUMBERS[os.uname().machine]
    try:
        _Steering(_start([], numbers)[1], numbers, 0, "").check()
    except OSError as error:
        sys.exit(f"the kernel refuses it ({error.strerror}); a container needs the capability SYS_PTRACE")


def main() -> None:
    if len(sys.argv) == 1:
        return _check_kernel()
    settings, process, *command = sys.argv[1:]
    port, variables, by_kernel, watch = _reach_injector(settings)
    os.environ.update(variables)
    numbers = _NUMBERS[os.uname().machine] if by_kernel else None
    if sys.platform == "linux":
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    child, listener = _start(command, numbers)
    wakeups, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    # Whoever stops the program signals it too, and it needs its connections while it shuts down.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    origin = f"{process} {os.environ.get('DRILLYARD_JOB_ID', '')}"
    status = _supervise(child, watch, numbers and _Steering(listener, numbers, port, origin), wakeups)
    _end_descendants()
    if os.WIFSIGNALED(status):
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


if __name__ == "__main__":
    main()
