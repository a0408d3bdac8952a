"""Finding and freezing a replica's processes on this host. Everything here blocks."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress

import psutil

from drillyard.errors import Unavailable
from drillyard.system import identity
from drillyard.system.identity import Identity, Table
from drillyard.targets.injector.backends.process.intercepted import LAUNCHER
from drillyard.targets.injector.backends.slots import Slot

_FREEZE_SECONDS = 10.0


def family_of(slot: Slot, root: Identity) -> list[Identity]:
    members = Table().family(root)
    if any(member.pid in (os.getpid(), os.getppid()) for member in members):
        raise Unavailable(
            f"the injector itself is a child of process {slot} or in its process group, so the fault "
            "would also hit the injector"
        )
    # Asked first: an undo that is not permitted either would be a leftover of a fault that never was.
    identity.send_all(members, 0)
    return members


def programs_of(slot: Slot, root: Identity) -> list[Identity]:
    """The family without Drillyard's own launcher. The main program is first."""
    members = family_of(slot, root)
    with suppress(psutil.Error):
        if psutil.Process(root.pid).cmdline()[1 : len(LAUNCHER)] == LAUNCHER[1:]:
            members = sorted(members[1:], key=lambda member: (member.started, member.pid))
    if not members:
        raise Unavailable(f"process {slot} exited by itself before the fault could be applied")
    return members


def freeze(slot: Slot, root: Identity, record: Callable[[list[Identity]], None]) -> list[Identity]:
    """Goes on until no member can start a child that escapes. `record` is told of each before it is signalled."""
    members: list[Identity] = []
    while fresh := [member for member in family_of(slot, root) if member not in members]:
        record(members := members + fresh)
        identity.send_all(fresh, signal.SIGSTOP)
        # `D` waits in the kernel, as a parent does for a frozen vfork child, and stops on its way out.
        if not identity.wait_until(lambda: all(m.states() <= {"T", "t", "D"} for m in fresh), _FREEZE_SECONDS):
            raise Unavailable(f"process {slot} did not freeze within {_FREEZE_SECONDS:g}s of SIGSTOP")
    if not (members and root.alive()):
        raise Unavailable(f"process {slot} exited by itself before the fault could be applied")
    return members
