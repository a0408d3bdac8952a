"""Knows a process by boot, pid and start time, so that a reused pid is never signalled. Everything here blocks."""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

MARK = "DRILLYARD_PROCESS"
"""Inherited by all that one launch starts. It tells that launch's orphans from a stranger's."""
LINUX = sys.platform == "linux"
_STATES = {"running": "R", "stopped": "T", "zombie": "Z", "dead": "Z"}


class _Stat(NamedTuple):
    state: str
    parent: int
    group: int
    session: int
    started: int


def _stat(pid: int, thread: str = "") -> _Stat | None:
    """None for a process that is gone, or only waits to be reaped."""
    try:
        if not LINUX:
            process = psutil.Process(pid)
            state = _STATES.get(process.status(), "S")
            found = _Stat(state, process.ppid(), os.getpgid(pid), os.getsid(pid), int(process.create_time() * 1000))
            return None if state == "Z" else found
        with open(f"/proc/{pid}{thread}/stat", "rb", buffering=0) as file:
            fields = file.read(2048).rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError, psutil.Error):
        return None
    # A zombie that still has threads has not yet closed its sockets.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    # Ticks since boot: unlike psutil's start time, they do not move when the clock is set.
    return _Stat(fields[0].decode(), int(fields[1]), int(fields[2]), int(fields[3]), int(fields[19]))


@cache
def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""  # Elsewhere a start time is a date, which already tells boots apart.


@dataclass(frozen=True)
class Identity:
    boot: str
    pid: int
    started: int

    @classmethod
    def of(cls, pid: int) -> "Identity | None":
        found = _stat(pid)
        return found and cls(_boot(), pid, found.started)

    @classmethod
    def read(cls, path: Path) -> "Identity | None":
        try:
            boot, pid, started = path.read_text().split(":")
            return cls(boot, int(pid), int(started))
        except (FileNotFoundError, ValueError):
            return None

    def __str__(self) -> str:
        return f"{self.boot}:{self.pid}:{self.started}"

    def alive(self) -> bool:
        return Identity.of(self.pid) == self

    def states(self) -> set[str]:
        """The scheduler's letters for its threads. Empty once it is dead."""
        if not self.alive():
            return set()
        try:
            threads = [f"/task/{thread}" for thread in os.listdir(f"/proc/{self.pid}/task")] if LINUX else [""]
        except (FileNotFoundError, ProcessLookupError):
            return set()
        return {found.state for thread in threads if (found := _stat(self.pid, thread))} - {"Z", "X"}

    def frozen(self) -> bool:
        states = self.states()
        return bool(states) and states <= {"T", "t"}

    def send(self, number: int) -> None:
        """Does nothing if the process is gone. Raises PermissionError."""
        handle = None
        with suppress(OSError):
            if sys.platform == "linux" and hasattr(os, "pidfd_open"):
                # The handle pins the process, so the pid cannot change hands between the check and the signal.
                handle = os.pidfd_open(self.pid)
        try:
            with suppress(ProcessLookupError):
                if not self.alive():
                    return
                if sys.platform == "linux" and handle is not None:
                    signal.pidfd_send_signal(handle, number)
                else:
                    os.kill(self.pid, number)
        finally:
            if handle is not None:
                os.close(handle)


class Table:
    """Every process on the host, at one moment."""

    def __init__(self) -> None:
        self._all = {pid: found for pid in psutil.pids() if (found := _stat(pid))}
        self._children = defaultdict(list)
        for pid, found in self._all.items():
            self._children[found.parent].append(pid)

    def family(self, root: Identity, mark: str | None = None) -> list[Identity]:
        """The root first, then any group or session that it leads, and all their descendants."""
        led = [pid for pid, found in self._all.items() if root.pid in (found.group, found.session) and pid != root.pid]
        if root.pid in self._all and self._identity(root.pid) == root:
            pids = [root.pid, *led]
        else:
            pids = [pid for pid in led if mark and _mark_of(pid) == mark]
        known = set(pids)
        for pid in pids:
            fresh = [child for child in self._children[pid] if child not in known]
            known.update(fresh)
            pids.extend(fresh)
        return [self._identity(pid) for pid in pids]

    def marked(self, root: Identity, mark: str) -> list[Identity]:
        """All that a launch started, also those that left its session to become daemons."""
        later = [pid for pid, found in self._all.items() if found.started >= root.started and root.boot == _boot()]
        return [self._identity(pid) for pid in later if _mark_of(pid) == mark]

    def _identity(self, pid: int) -> Identity:
        return Identity(_boot(), pid, self._all[pid].started)


def _mark_of(pid: int) -> str | None:
    try:
        return psutil.Process(pid).environ().get(MARK)
    except (psutil.Error, OSError):
        return None


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.001
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return True


def send_all(members: Iterable[Identity], number: int) -> None:
    """One member that may not be signalled does not spare the others."""
    denied = None
    for member in members:
        try:
            member.send(number)
        except PermissionError:
            denied = member
    if denied:
        raise PermissionError(f"the user that runs the injector may not signal pid {denied.pid}")


def kill(members: Sequence[Identity]) -> None:
    """Returns once all are dead."""
    send_all(members, signal.SIGKILL)
    if not wait_until(lambda: not any(member.alive() for member in members), 30):
        raise TimeoutError(f"pid {members[0].pid} or a child of it is still there 30s after SIGKILL")


def end(root: Identity, mark: str | None = None, grace: float = 0.0) -> None:
    """Ends a family, with SIGTERM first if there is a grace. Looks again for children forked meanwhile."""
    members = Table().family(root, mark)
    if grace and members:
        send_all(members, signal.SIGTERM)
        send_all(members, signal.SIGCONT)
        wait_until(lambda: not any(member.alive() for member in members), grace)
    while members:
        kill(members)
        members = Table().family(root, mark)


def end_all(root: Identity, mark: str) -> None:
    """`end`, with the launch's daemons too."""
    end(root, mark)
    while members := Table().marked(root, mark):
        kill(members)


def freeze_and_end(root: Identity, mark: str) -> None:
    send_all(Table().family(root, mark), signal.SIGSTOP)
    end_all(root, mark)
