"""Open targets: their links listening, their processes running, their Python job loaded."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from drillyard.errors import DrillyardError, Refused, Unavailable
from drillyard.records import wire
from drillyard.spec.faults.host import JOB_PROCESS
from drillyard.spec.jobs import PythonJob
from drillyard.spec.model import Model
from drillyard.spec.registry import Registered, Registry
from drillyard.system import files
from drillyard.targets.injector.backends.process.command_jobs import CommandJobs
from drillyard.targets.injector.backends.process.python_jobs import PythonJobs
from drillyard.targets.injector.backends.process.readiness import accepts
from drillyard.targets.injector.backends.process.replicas import ReplicaSpec, Supervisor, all_ready
from drillyard.targets.injector.backends.slots import owner_of, running_now, slots_of
from drillyard.targets.injector.control.journal import Journal
from drillyard.targets.injector.control.target_links import TargetLinks
from drillyard.targets.injector.control.waiting import wait_briefly
from drillyard.targets.injector.proxy.message import Peer
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)

LINGER_SECONDS = 15.0


class _Record(Model):
    reference: str
    kept: bool


class OpenTarget:
    def __init__(self, target: Registered, folder: State, kept: bool) -> None:
        self.target, self.name, self.reference = target, target.declared.name, target.declared.reference
        self.kept = kept
        self.idle_until = time.monotonic() + LINGER_SECONDS
        self.last_run: str | None = None
        self.slots = slots_of(target, folder)
        job, logs = target.live.job, folder.logs(self.name)
        self.jobs = PythonJobs(target, job.python, logs / "python-job.log") if job and job.python else None
        self.command_jobs = CommandJobs(target, job.command, folder) if job and job.command else None
        self.links = TargetLinks(
            target, folder, self._owner_name, self.command_jobs.job_of if self.command_jobs else None
        )
        self.answer_check = None
        if job and job.answer and job.answer.call:
            function = PythonJob(call=job.answer.call, interpreter=job.answer.interpreter)
            self.answer_check = PythonJobs(target, function, logs / "answer-check.log")
        self.starting: asyncio.Task[None]
        self.opening: asyncio.Task[str]
        """Ends with why the target could not be opened, or with nothing."""
        self._watching: str | None = None
        self._path = folder.targets / f"{self.name}.json"
        self._saving = asyncio.Lock()

    @property
    def own_addresses(self) -> set[str]:
        ready = {slot.process.ready for slot in self.slots if isinstance(slot.process, ReplicaSpec)}
        return set(filter(None, ready | {link.listen for link in self.target.live.links.values()}))

    @property
    def job_runners(self) -> list[PythonJobs | CommandJobs]:
        return [each for each in (self.jobs, self.command_jobs, self.answer_check) if each]

    async def end_jobs(self) -> None:
        if self.command_jobs:
            await self.command_jobs.close()

    def is_of(self, target: Registered) -> bool:
        # One digest can be registered again from another folder, or with other values.
        return self.target is target or (self.target.live, self.target.environment) == (target.live, target.environment)

    async def save(self) -> None:
        async with self._saving:
            record = _Record(reference=self.reference, kept=self.kept)
            await asyncio.to_thread(files.write_even_if_full, self._path, record.model_dump_json())

    async def erase(self) -> None:
        async with self._saving:
            with suppress(OSError):
                await asyncio.to_thread(files.remove, self._path)

    def watch(self, ticket: wire.Ticket) -> None:
        if self._watching != ticket.run_id:
            self._watching = self.last_run = ticket.run_id
            self.links.watch(ticket)

    def unwatch(self) -> None:
        self._watching = None
        self.links.watch(None)

    def _owner_name(self, peer: Peer) -> str | None:
        if self.command_jobs and self.command_jobs.job_of(peer):
            return JOB_PROCESS
        slot = owner_of(self.slots, peer)
        return str(slot) if slot else None

    async def status(self, closing: bool) -> wire.TargetStatus:
        up, scrub = await asyncio.to_thread(running_now, self.slots), self.target.scrub
        return wire.TargetStatus(
            name=self.name,
            reference=self.reference,
            state="closing" if closing else "open" if self.opening.done() else "opening",
            kept=self.kept,
            links=[
                wire.LinkStatus(
                    name=name, protocol=link.protocol, listen=scrub(link.listen or "no port: it is intercepted")
                )
                for name, link in self.target.live.links.items()
            ],
            processes=[
                wire.ProcessStatus(
                    name=slot.name,
                    replica=slot.index,
                    pid=up[slot].pid if slot in up else None,
                    address=slot.process.ready and scrub(slot.process.ready),
                )
                for slot in self.slots
            ],
        )


class OpenTargets:
    def __init__(self, folder: State, supervisor: Supervisor, journal: Journal) -> None:
        self._folder, self._supervisor, self._journal = folder, supervisor, journal
        self.open: dict[str, OpenTarget] = {}
        self._closing: dict[asyncio.Task[list[str]], OpenTarget | None] = {}

    async def adopt(self, registry: Registry, holders: Mapping[str, str]) -> None:
        """Opens again what the last injector had open. Processes of any other target are stopped."""
        recorded = await asyncio.to_thread(self._read_records, registry, holders)
        for name in await self._supervisor.recorded_targets() - {target.declared.name for target, _ in recorded}:
            self._track(self._stop_processes(name), None)
        for target, kept in recorded:
            self._begin(OpenTarget(target, self._folder, kept), adopted=True)

    def _read_records(self, registry: Registry, holders: Mapping[str, str]) -> list[tuple[Registered, bool]]:
        found = []
        for path in self._folder.targets.glob("*.json"):
            try:
                record = _Record.model_validate_json(path.read_bytes())
                found.append((registry.get(record.reference, holders.get(path.stem)), record.kept))
            except (DrillyardError, ValidationError) as error:
                log.error(
                    "target %s was open before the injector restarted, and cannot be opened again: %s", path.stem, error
                )
                path.unlink()
        return found

    async def ready(self, target: Registered, claimed: set[str], *, keep: bool = False) -> OpenTarget:
        """Opens it if need be. Raises `StillWorking` meanwhile, and `Refused` if it cannot start."""
        opened = self.open.get(target.declared.name)
        if opened is None or not opened.is_of(target):
            old, opened = opened, OpenTarget(target, self._folder, keep or bool(opened and opened.kept))
            for other in list(self.open.values()):
                idle = not other.kept and other.name not in claimed
                if other is old or (idle and other.own_addresses & opened.own_addresses):
                    self.close(other)
            self._begin(opened, adopted=False)
        elif keep and not opened.kept:
            opened.kept = True
            with suppress(OSError):
                await opened.save()
        await wait_briefly(opened.opening)
        if opened.opening.cancelled():
            raise Unavailable(f"target {opened.name} was closed while it was opening")
        if problem := opened.opening.result():
            self.close(opened)
            raise Refused(f"target {opened.name} cannot start: {problem}")
        return opened

    def close(self, opened: OpenTarget) -> asyncio.Task[list[str]] | None:
        """The task ends with the processes that would not stop."""
        if self.open.get(opened.name) is not opened:
            return None
        del self.open[opened.name]
        return self._track(self._close(opened), opened)

    async def close_all(self) -> list[str]:
        for opened in list(self.open.values()):
            self.close(opened)
        return [problem for problems in await asyncio.gather(*self._closing) for problem in problems]

    def close_idle(self, claimed: set[str]) -> None:
        for opened in list(self.open.values()):
            if not opened.kept and opened.name not in claimed and opened.idle_until < time.monotonic():
                self.close(opened)

    async def status(self) -> list[wire.TargetStatus]:
        listed = [(opened, False) for opened in self.open.values()] + [(s, True) for s in self._closing.values() if s]
        return [await opened.status(closing) for opened, closing in listed]

    def _track(self, work: Coroutine[Any, Any, list[str]], opened: OpenTarget | None) -> asyncio.Task[list[str]]:
        task = asyncio.create_task(work)
        self._closing[task] = opened
        task.add_done_callback(self._closing.pop)
        return task

    def _begin(self, opened: OpenTarget, adopted: bool) -> None:
        self.open[opened.name] = opened
        opened.starting = asyncio.create_task(self._start(opened, adopted, list(self._closing)))
        opened.opening = asyncio.create_task(self._await_ready(opened))

    async def _start(self, opened: OpenTarget, adopted: bool, closing: list[asyncio.Task[list[str]]]) -> None:
        """Never cancelled, so that closing finds all that it started."""
        if not adopted:
            if closing:
                await asyncio.wait(closing)
            await self._check_and_record(opened)
        await opened.links.start()
        for slot in opened.slots:
            if isinstance(slot.process, ReplicaSpec):
                slot.replica = self._supervisor.replica(slot.process)

    async def _check_and_record(self, opened: OpenTarget) -> None:
        for slot in opened.slots:
            address = slot.process.ready
            # Otherwise the load would go to a stranger, while the faults hit a process that serves nobody.
            if isinstance(slot.process, ReplicaSpec) and address and await accepts(address):
                raise Refused(
                    f"another program already accepts connections on {address}, the `ready` address of process "
                    f"{slot.name}: stop that program, or use another port"
                )
        try:
            await opened.save()
        except OSError as error:
            raise Refused(f"{self._folder.targets} cannot be written: {error.strerror}") from None

    async def _await_ready(self, opened: OpenTarget) -> str:
        try:
            await asyncio.shield(opened.starting)
            await all_ready([slot.replica for slot in opened.slots if slot.replica])
            for runner in opened.job_runners:
                await runner.start()
        except (DrillyardError, ValueError) as error:
            problem = opened.target.scrub(str(error))
            log.error("target %s cannot start: %s", opened.name, problem)
            await self._take_down(opened)
            return problem
        log.info("target %s is open: its links are listening and its processes are ready", opened.name)
        return ""

    async def _close(self, opened: OpenTarget) -> list[str]:
        opened.opening.cancel()
        await asyncio.gather(opened.starting, opened.opening, return_exceptions=True)
        problems = await self._take_down(opened)
        log.info("target %s is closed: its links and the processes that the injector started have stopped", opened.name)
        return problems

    async def _take_down(self, opened: OpenTarget) -> list[str]:
        for runner in opened.job_runners:
            await runner.close()
        # Links last: processes may need them to shut down well.
        problems = await self._stop_processes(opened.name)
        await opened.links.close()
        await opened.erase()
        return problems

    async def _stop_processes(self, name: str) -> list[str]:
        problems = await self._supervisor.stop(name)
        if not problems and self._journal.pending(target=name):
            await self._journal.forget_own_processes(name)
            return await self._supervisor.stop(name)  # A retried undo may just have started one again.
        return problems
