"""The undo journal. An entry is on disk before its fault is applied, and goes only when the fault has gone."""

import asyncio
import logging
import signal
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from drillyard.errors import Refused, Unavailable
from drillyard.records.wire import Fence
from drillyard.spec.model import Model
from drillyard.system import files, identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.backends.process.pidfiles import Outsider
from drillyard.targets.injector.backends.process.replicas import ReplicaSpec, Supervisor, all_ready
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)

INJECT_GRACE = 1.5
"""How long an inject command may go on once its fault is to be undone."""


class Continue(Model):
    kind: Literal["continue"] = "continue"
    members: list[Identity]


class Restart(Model):
    kind: Literal["restart"] = "restart"
    members: list[Identity]
    process: ReplicaSpec | Outsider
    restarting: Identity | None = None


class RunUndo(Model):
    kind: Literal["command"] = "command"
    undo: Launch
    timeout: float
    running: Identity
    """The inject command or, once that has ended, the last undo command."""
    mark: str


Undo = Annotated[Continue | Restart | RunUndo, Field(discriminator="kind")]


class Entry(Model):
    """Complete in itself, so that `sweep` needs nothing but the journal."""

    fence: Fence
    what: str
    order: int
    undo: Undo


@dataclass(eq=False)
class Debt:
    """An undo that is owed, or about to be."""

    target: str
    path: Path
    entry: Entry | None = None
    problem: str = ""
    """Why the last try failed."""
    tries: int = 0
    retry_at: float = 0.0
    paying: asyncio.Task[None] | None = field(default=None, repr=False)

    def write(self, entry: Entry) -> None:
        """Blocks. Raises `Refused`: with no undo on disk there is no fault."""
        try:
            files.write(self.path, entry.model_dump_json())
        except OSError as error:
            raise unrecordable(error, self.path.parent) from None
        self.entry = entry

    def amend(self, **changes: object) -> None:
        """Blocks. Notes a process that the undo has started, if the disk allows."""
        assert self.entry is not None
        self.entry = self.entry.model_copy(update={"undo": self.entry.undo.model_copy(update=changes)})
        with suppress(OSError):
            files.write(self.path, self.entry.model_dump_json())

    @property
    def of_own_process(self) -> bool:
        undo = self.entry and self.entry.undo
        return isinstance(undo, Restart) and isinstance(undo.process, ReplicaSpec)

    def __str__(self) -> str:
        what = self.entry.what if self.entry else "a fault"
        return (
            f"{what} on target {self.target} may still be in place: {self.problem}\n"
            f"`drillyard sweep` tries again. If you have undone it yourself, delete {self.path} first."
        )


def unrecordable(error: OSError, folder: Path) -> Refused:
    return Refused(f"no fault is applied without a record of it, and {folder} cannot be written: {error.strerror}")


class Journal:
    def __init__(self, folder: State, supervisor: Supervisor) -> None:
        self._folder = folder
        self._supervisor = supervisor
        self._debts: list[Debt] = []

    def new(self, target: str) -> Debt:
        debt = Debt(target, self._folder.journal / f"{target}.{uuid.uuid4().hex[:12]}.json")
        self._debts.append(debt)
        return debt

    async def load(self) -> list[Debt]:
        """What an earlier injector left."""
        self._debts = await asyncio.to_thread(self._read_all)
        return list(self._debts)

    def _read_all(self) -> list[Debt]:
        debts = []
        for path in sorted(self._folder.journal.iterdir()):
            if path.suffix == files.DRAFT:
                path.unlink()
            elif path.suffix == ".json":
                debts.append(debt := Debt(path.name.partition(".")[0], path))
                try:
                    debt.entry = Entry.model_validate_json(path.read_bytes())
                except (OSError, ValidationError):
                    debt.problem = "its journal entry cannot be read"
        return debts

    def debts(self, *, target: str | None = None, run_id: str | None = None) -> list[Debt]:
        return [
            debt
            for debt in self._debts
            if target in (None, debt.target) and (run_id is None or (debt.entry and debt.entry.fence.run_id == run_id))
        ]

    def leftovers(self, *, target: str | None = None, run_id: str | None = None) -> list[Debt]:
        return [debt for debt in self.debts(target=target, run_id=run_id) if debt.problem]

    def start_paying(self, debts: Iterable[Debt]) -> list[asyncio.Task[None]]:
        """Commands are undone one at a time, the last first. Nothing else waits for them."""
        tasks: list[asyncio.Task[None]] = []
        command = None
        for debt in sorted(debts, key=lambda debt: debt.entry.order if debt.entry else 0, reverse=True):
            if debt in self._debts:
                is_command = debt.entry and isinstance(debt.entry.undo, RunUndo)
                debt.paying = debt.paying or asyncio.create_task(self._pay(debt, command if is_command else None))
                command = debt.paying if is_command else command
                tasks.append(debt.paying)
        return tasks

    async def pay(self, debts: Iterable[Debt]) -> None:
        if tasks := self.start_paying(debts):
            await asyncio.wait(tasks)

    def retry_due(self) -> None:
        self.start_paying(debt for debt in self.leftovers() if debt.retry_at < time.monotonic())

    async def forget_own_processes(self, target: str) -> None:
        """Once a target's processes are stopped on purpose, no restart of one is owed."""
        for debt in self.debts(target=target):
            if debt.of_own_process:
                if debt.paying:
                    await asyncio.wait([debt.paying])
                await self._settle(debt)

    async def _pay(self, debt: Debt, after: asyncio.Task[None] | None) -> None:
        failed_before = bool(debt.problem)
        # Until it is proved otherwise: an error that nobody foresaw must not read as success.
        problem = "its undo ended with an unexpected error; see the injector's log"
        try:
            if after:
                await asyncio.wait([after])
            if not failed_before or await asyncio.to_thread(debt.path.exists):
                if debt.entry:
                    await self._undo(debt, debt.entry.undo)
                elif failed_before:
                    raise Unavailable(debt.problem)
            await self._settle(debt)
            problem = ""
        except (OSError, Unavailable) as error:
            problem = _scrubber(debt)(str(error))
        finally:
            debt.problem, debt.paying, debt.tries = problem, None, debt.tries + 1
            debt.retry_at = time.monotonic() + min(2.0 ** min(debt.tries, 10), 60.0)
            if problem:
                log.error("%s", debt)

    async def _settle(self, debt: Debt) -> None:
        try:
            await asyncio.to_thread(files.remove, debt.path)
        except OSError as error:
            log.error("%s is undone but cannot be deleted, so a restart will undo it again: %s", debt.path, error)
        if debt in self._debts:
            self._debts.remove(debt)

    async def _undo(self, debt: Debt, undo: Undo) -> None:
        match undo:
            case Continue():
                await asyncio.to_thread(identity.send_all, undo.members, signal.SIGCONT)
            case Restart(process=ReplicaSpec() as spec):
                replica = self._supervisor.replica(spec)
                try:
                    await asyncio.to_thread(_finish_kill, undo.members)
                finally:
                    replica.let_go()
                await all_ready([replica])
            case Restart(process=Outsider() as outsider):
                await asyncio.to_thread(_finish_kill, undo.members)
                await outsider.bring_back(lambda started, _: debt.amend(restarting=started), undo.restarting)
            case RunUndo():
                await asyncio.to_thread(outwait, undo.running, undo.mark)
                await launching.run(
                    undo.undo, undo.timeout, record=lambda started, mark: debt.amend(running=started, mark=mark)
                )


def outwait(running: Identity, mark: str) -> None:
    """Blocks until a command is over, so that no undo overtakes its inject."""
    if not identity.wait_until(lambda: not running.alive(), INJECT_GRACE):
        identity.end(running, mark)


def _finish_kill(members: list[Identity]) -> None:
    """A kill freezes the family first, so a crash can leave it frozen, or partly dead."""
    if all(member.alive() for member in members):
        identity.send_all(members, signal.SIGCONT)
    else:
        identity.kill(members)


def _scrubber(debt: Debt) -> Callable[[str], str]:
    match debt.entry and debt.entry.undo:
        case Restart(process=Outsider(restart=Launch() as launch)) | RunUndo(undo=launch):
            return launch.scrub
    return str
