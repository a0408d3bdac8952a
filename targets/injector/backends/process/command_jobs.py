"""Runs a target's command job: one process tree for each job, which never outlives it."""

import asyncio
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from drillyard.errors import Unavailable
from drillyard.records.wire import Called
from drillyard.spec.faults.host import JOB_PROCESS
from drillyard.spec.jobs import CommandJob
from drillyard.spec.registry import Registered
from drillyard.spec.templates import render_text
from drillyard.system import files, identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import launching, sockets
from drillyard.targets.injector.backends.process.intercepted import under_launcher
from drillyard.targets.injector.backends.process.launching import Child, Launch, Pipe
from drillyard.targets.injector.backends.process.replicas import ProcessRecord, read_record
from drillyard.targets.injector.proxy.message import Peer
from drillyard.targets.injector.state import State

MOST_ANSWER_BYTES = 1 << 20
_MOST_ERROR_BYTES = 16 << 10
_OUTPUT_SHOWN = 500


def end_recorded(folder: State, target: str = "*") -> None:
    """Blocks. Ends the jobs that an injector left running when it died."""
    for path in folder.processes.glob(f"{target}.job+*.json"):
        if record := read_record(path):
            identity.end_all(record.identity, record.mark)
        path.unlink(missing_ok=True)


@dataclass
class _Ran:
    code: int | None
    """None if it was still running when its time was up."""
    printed: bytes
    errors: bytes


class CommandJobs:
    def __init__(self, target: Registered, job: CommandJob, folder: State) -> None:
        self._target, self._job, self._folder = target, job, folder
        self._running: dict[str, Child] = {}
        self._calls: set[asyncio.Task[Called]] = set()

    async def start(self) -> None:
        await asyncio.to_thread(end_recorded, self._folder, self._target.declared.name)

    async def call(self, variables: Mapping[str, JsonValue], timeout: float) -> Called:
        task = asyncio.create_task(self._call(variables, timeout))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        await asyncio.wait([task])
        if task.cancelled():
            raise Unavailable("the job was ended, because its run no longer has the target")
        return task.result()

    async def close(self) -> None:
        """Ends every job that is running."""
        if calls := list(self._calls):
            for task in calls:
                task.cancel()
            await asyncio.wait(calls)

    def job_of(self, peer: Peer) -> str | None:
        """Blocks."""
        roots = {job_id: child.identity for job_id, child in list(self._running.items())}
        return sockets.owner(roots, peer.host, peer.port, peer.local_port) if roots else None

    async def kill(self, job_id: str) -> Identity | None:
        """Kills the job's processes at one stroke, so that no parent can react to its child's death."""
        if child := self._running.get(job_id):
            await asyncio.to_thread(identity.freeze_and_end, child.identity, child.mark)
        return child.identity if child else None

    async def _call(self, variables: Mapping[str, JsonValue], timeout: float) -> Called:
        job_id, loop = str(variables["job_id"]), asyncio.get_running_loop()
        env = {name: render_text(value, variables) for name, value in self._job.env.items()}
        own = {"DRILLYARD_JOB_ID": job_id, "TRACEPARENT": str(variables.get("traceparent", ""))}
        launch = Launch.of(self._target, [render_text(word, variables) for word in self._job.run], own | env)
        launch = under_launcher(launch, self._target, JOB_PROCESS, self._folder)
        end, runs = loop.time() + timeout, list[_Ran]()
        while not runs or (runs[-1].code not in (None, 0, *self._job.failed) and len(runs) <= self._job.rerun):
            runs.append(await self._run(job_id, launch, end))
        last = runs[-1]
        said = "\n".join(filter(None, map(launch.last_lines, (last.printed[-_MOST_ERROR_BYTES:], last.errors))))
        return Called(
            value=last.printed.decode(errors="replace"),
            exit_codes=[ran.code for ran in runs if ran.code is not None],
            output=said[-_OUTPUT_SHOWN:],
            timed_out=last.code is None,
        )

    async def _run(self, job_id: str, launch: Launch, end: float) -> _Ran:
        path = self._folder.processes / f"{self._target.declared.name}.job+{uuid.uuid4().hex}.json"
        out, err, code = Pipe(MOST_ANSWER_BYTES), Pipe(_MOST_ERROR_BYTES), None
        starting = asyncio.ensure_future(asyncio.to_thread(self._start, job_id, launch, path, out, err))
        try:
            child = await asyncio.shield(starting)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(end):
                    code = await child.exit()
        except OSError as error:
            raise Unavailable(f"the job could not be started: {error}") from None
        finally:
            await asyncio.shield(self._clean_up(job_id, starting, path))
            printed, errors = bytes(out.finish()), bytes(err.finish())
        return _Ran(code, printed, errors)

    def _start(self, job_id: str, launch: Launch, path: Path, out: Pipe, err: Pipe) -> Child:
        def record(started: Identity, mark: str) -> None:
            files.write(path, ProcessRecord(identity=started, mark=mark, launch_digest="").model_dump_json())

        try:
            self._running[job_id] = launching.start(launch, out.writer, err.writer, record)
            return self._running[job_id]
        finally:
            os.close(out.writer)
            os.close(err.writer)

    async def _clean_up(self, job_id: str, starting: "asyncio.Future[Child]", path: Path) -> None:
        await asyncio.wait([starting])
        if child := self._running.pop(job_id, None):
            await asyncio.to_thread(identity.end_all, child.identity, child.mark)
            await child.exit()
        path.unlink(missing_ok=True)
