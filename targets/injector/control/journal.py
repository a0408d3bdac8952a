"""The undo journal. An entry is on disk before its fault is applied, and is deleted only when the fault has gone."""

import asyncio
import logging
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from drillyard.errors import Refused, Unavailable
from drillyard.records.wire import Fence
from drillyard.spec.model import Model
from drillyard.system import files
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host import StoredUndo
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)


class Entry(Model):
    """Complete in itself, so that `sweep` needs nothing but the journal."""

    fence: Fence
    what: str
    order: int
    undo: StoredUndo


@dataclass(eq=False)
class PendingUndo:
    """An undo that has not yet succeeded. It has no `entry` before it is written, or if its file cannot be read."""

    target: str
    path: Path
    entry: Entry | None = None
    problem: str = ""
    """Why the last try failed."""
    tries: int = 0
    retry_at: float = 0.0
    running: asyncio.Task[None] | None = field(default=None, repr=False)

    def amend(self, **changes: object) -> None:
        """Blocks. Notes a process that the undo has started, if the disk allows."""
        assert self.entry is not None
        self.entry = self.entry.model_copy(update={"undo": self.entry.undo.model_copy(update=changes)})
        with suppress(OSError):
            files.write(self.path, self.entry.model_dump_json())

    @property
    def restarts_own_process(self) -> bool:
        return self.entry is not None and self.entry.undo.restarts_own_process

    def __str__(self) -> str:
        what = self.entry.what if self.entry else "a fault"
        return (
            f"{what} on target {self.target} may still be in place: {self.problem}\n"
            f"`drillyard sweep` tries again. If you have undone it yourself, delete {self.path} first."
        )


def journal_unwritable(error: OSError, folder: Path) -> Refused:
    return Refused(
        f"the fault was not applied, because Drillyard must first save how to undo it, and {folder} cannot be "
        f"written: {error.strerror}"
    )


class Journal:
    def __init__(self, folder: State, supervisor: Supervisor) -> None:
        self._folder = folder
        self._supervisor = supervisor
        self._pending: list[PendingUndo] = []

    def new(self, target: str) -> PendingUndo:
        pending = PendingUndo(target, self._folder.journal / f"{target}.{uuid.uuid4().hex[:12]}.json")
        self._pending.append(pending)
        return pending

    async def load(self) -> list[PendingUndo]:
        """What an earlier injector left."""
        self._pending = await asyncio.to_thread(self._read_all)
        return list(self._pending)

    def _read_all(self) -> list[PendingUndo]:
        found = []
        for path in sorted(self._folder.journal.iterdir()):
            if path.suffix == files.DRAFT:
                path.unlink()
            elif path.suffix == ".json":
                found.append(pending := PendingUndo(path.name.partition(".")[0], path))
                try:
                    pending.entry = Entry.model_validate_json(path.read_bytes())
                except (OSError, ValidationError):
                    pending.problem = "the file that says how to undo it cannot be read"
        return found

    def pending(self, *, target: str | None = None, run_id: str | None = None) -> list[PendingUndo]:
        return [
            each
            for each in self._pending
            if target in (None, each.target) and (run_id is None or (each.entry and each.entry.fence.run_id == run_id))
        ]

    def leftovers(self, *, target: str | None = None, run_id: str | None = None) -> list[PendingUndo]:
        return [each for each in self.pending(target=target, run_id=run_id) if each.problem]

    def start_undoing(self, undos: Iterable[PendingUndo]) -> list[asyncio.Task[None]]:
        """Those that must run one at a time do so, the newest first. The others do not wait for them."""
        tasks: list[asyncio.Task[None]] = []
        previous = None
        for each in sorted(undos, key=lambda each: each.entry.order if each.entry else 0, reverse=True):
            if each in self._pending:
                in_turn = each.entry and each.entry.undo.one_at_a_time
                each.running = each.running or asyncio.create_task(self._try(each, previous if in_turn else None))
                previous = each.running if in_turn else previous
                tasks.append(each.running)
        return tasks

    async def undo(self, undos: Iterable[PendingUndo]) -> None:
        if tasks := self.start_undoing(undos):
            await asyncio.wait(tasks)

    def retry_due(self) -> None:
        self.start_undoing(each for each in self.leftovers() if each.retry_at < time.monotonic())

    async def forget_own_processes(self, target: str) -> None:
        """Once a target's processes are stopped on purpose, a killed one need not be restarted."""
        for each in self.pending(target=target):
            if each.restarts_own_process:
                if each.running:
                    await asyncio.wait([each.running])
                await self._delete(each)

    async def _try(self, pending: PendingUndo, after: asyncio.Task[None] | None) -> None:
        failed_before = bool(pending.problem)
        # Until it is proved otherwise: an error that nobody foresaw must not read as success.
        problem = "its undo ended with an unexpected error; see the injector's log"
        try:
            if after:
                await asyncio.wait([after])
            if not failed_before or await asyncio.to_thread(pending.path.exists):
                if pending.entry:
                    await pending.entry.undo.run(self._supervisor, pending.amend)
                elif failed_before:
                    raise Unavailable(pending.problem)
            await self._delete(pending)
            problem = ""
        except (OSError, Unavailable) as error:
            problem = pending.entry.undo.scrub(str(error)) if pending.entry else str(error)
        finally:
            pending.problem, pending.running, pending.tries = problem, None, pending.tries + 1
            pending.retry_at = time.monotonic() + min(2.0 ** min(pending.tries, 10), 60.0)
            if problem:
                log.error("%s", pending)

    async def _delete(self, pending: PendingUndo) -> None:
        try:
            await asyncio.to_thread(files.remove, pending.path)
        except OSError as error:
            log.error(
                (
                    "the fault in %s was undone, but the file cannot be deleted, so the undo will run again when the "
                    "injector restarts: %s"
                ),
                pending.path,
                error,
            )
        if pending in self._pending:
            self._pending.remove(pending)


@dataclass(frozen=True)
class NewEntry:
    """What a host fault is given of the journal: one entry, which it can write and undo."""

    journal: Journal
    fence: Fence
    pending: PendingUndo

    def write(self, what: str, undo: Undo) -> None:
        entry = Entry(fence=self.fence, what=what, order=time.time_ns(), undo=undo)
        try:
            files.write(self.pending.path, entry.model_dump_json())
        except OSError as error:
            raise journal_unwritable(error, self.pending.path.parent) from None
        self.pending.entry = entry

    async def undo_now(self) -> bool:
        await self.journal.undo([self.pending])
        return not self.pending.problem
