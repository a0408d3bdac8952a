"""Lowers replicas' limit on open files, so that opening a file or a connection fails with EMFILE."""

import asyncio
import itertools
import os
import resource
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from drillyard.spec.faults import host
from drillyard.system.identity import Identity, Table
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.process import programs_of
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken

_LOOK_EVERY = 0.05


class RestoreOpenFiles(Undo):
    kind: Literal["open_files"] = "open_files"
    root: Identity
    limits: list[tuple[Identity, int, int]]
    """For each process, its own limit and the fault's."""

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await asyncio.to_thread(self._restore)

    def _restore(self) -> None:
        for member, own, _ in self.limits:
            _set_limit(member, own)
        # A child that was started meanwhile has inherited the fault's limit.
        instead, done = {low: own for _, own, low in self.limits}, {member for member, _, _ in self.limits}
        while fresh := [member for member in Table().family(self.root) if member not in done]:
            done.update(fresh)
            if not (heirs := {member: instead[low] for member in fresh if (low := _limit(member)) in instead}):
                return
            for member, own in heirs.items():
                _set_limit(member, own)


class OpenFiles(ReplicaFault[host.OpenFiles]):
    undo_model = RestoreOpenFiles
    client_fate = "unknown"
    undone_at_once = True

    async def _act(self, taken: Taken) -> None:
        limits = await asyncio.to_thread(self._lower, taken)
        self._not_yet(f"{taken.slot} always had a descriptor to spare: lower `limit`, or leave it out")
        self._watch(taken, self._await_exhaustion(taken, limits))

    def _lower(self, taken: Taken) -> dict[Identity, int]:
        root = taken.slot.find()
        own = {member: limit for member in programs_of(taken.slot, root) if (limit := _limit(member))}
        low = {member: min(limit, self.spec.limit or _first_free(member)) for member, limit in own.items()}
        undo = RestoreOpenFiles(root=root, limits=[(member, own[member], low[member]) for member in own])
        taken.entry.write(f"open_files limit of process {taken.slot} (pid {root.pid})", undo)
        for member, limit in low.items():
            _set_limit(member, limit)
        return low

    async def _await_exhaustion(self, taken: Taken, limits: dict[Identity, int]) -> None:
        while True:
            for member, limit in limits.items():
                if _limit(member) == limit and await asyncio.to_thread(_first_free, member) >= limit:
                    return self._struck(taken, f"pid {member.pid}, with all of its {limit} descriptors in use")
            if not await taken.lasts(_LOOK_EVERY):
                return None


def _limit(member: Identity) -> int | None:
    with suppress(ProcessLookupError):
        return resource.prlimit(member.pid, resource.RLIMIT_NOFILE)[0] if member.alive() else None
    return None


def _set_limit(member: Identity, limit: int) -> None:
    with suppress(ProcessLookupError):
        if member.alive():
            _, most = resource.prlimit(member.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(member.pid, resource.RLIMIT_NOFILE, (min(limit, most), most))


def _first_free(member: Identity) -> int:
    """The limit bounds a descriptor's number, and the kernel gives the lowest that is free."""
    used: set[str] = set()
    with suppress(FileNotFoundError, ProcessLookupError):
        used = set(os.listdir(f"/proc/{member.pid}/fd"))
    return next(number for number in itertools.count() if str(number) not in used)
