"""Calls a target's Python job, in a process of its own so that the job can neither block nor crash the injector."""

import asyncio
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from drillyard.errors import Refused, Unavailable
from drillyard.records.wire import Called
from drillyard.spec.jobs import PythonJob
from drillyard.spec.registry import Registered
from drillyard.targets.injector import runner
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch

# Run as a script, it would put this folder's modules ahead of the job's own.
_BOOT = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
_IMPORT_SECONDS = 120.0


class PythonJobs:
    def __init__(self, target: Registered, job: PythonJob, log: Path) -> None:
        self._target, self._job, self._log = target, job, log
        self._launch = Launch.of(
            target, [job.interpreter or sys.executable, "-u", "-c", _BOOT, runner.__file__, job.call]
        )
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Called | None]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._serving: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._closed = False

    async def start(self) -> asyncio.StreamWriter:
        """Starts the runner unless it is up. Raises `Refused` if the function cannot be imported."""
        async with self._starting:
            if self._closed:
                raise Unavailable("the Python job was not called, because the injector is closing its target")
            if self._writer is None:
                await self._start()
            if self._writer is None:
                raise Unavailable(await self._death())
            return self._writer

    async def call(
        self, variables: Mapping[str, JsonValue], timeout: float, answer: list[JsonValue] | None = None
    ) -> Called:
        """Raises `Unavailable` where nobody can say how the job ended. `answer` holds an answer to check."""
        number = next(self._numbers)
        try:
            async with asyncio.timeout(timeout):
                # Shielded: a job's short deadline must not cut short a slow import, again and again.
                writer = self._writer or await asyncio.shield(self.start())
                self._waiting[number] = asyncio.get_running_loop().create_future()
                request = {"id": number, "variables": variables, "timeout": timeout, "answer": answer}
                writer.write(json.dumps(request).encode() + b"\n")
                called = await self._waiting[number]
        except TimeoutError:
            raise Unavailable(f"{self._job.call} did not return within {timeout:.3g}s") from None
        finally:
            self._waiting.pop(number, None)
        if called is None:
            raise Unavailable(await self._death())
        return called

    async def close(self) -> None:
        self._closed = True
        await self._stop()

    async def _stop(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])

    async def _start(self) -> None:
        await self._stop()
        imported = self._waiting[0] = asyncio.get_running_loop().create_future()
        self._serving = asyncio.create_task(self._serve())
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                called = await imported
        except TimeoutError:
            called = Called(error=f"its import took over {_IMPORT_SECONDS:g}s")
        if called is None or called.error:
            await self._stop()
            raise Refused(f"job {self._job.call} cannot be loaded: {called.error if called else await self._death()}")

    async def _death(self) -> str:
        return "the process that runs the Python job exited" + await asyncio.to_thread(
            launching.log_tail, self._launch, self._log
        )

    def _spawn(self, channel: socket.socket) -> subprocess.Popen[bytes]:
        log = launching.open_log(self._log)
        try:
            with channel:
                return subprocess.Popen(
                    self._launch.argv,
                    stdin=channel.fileno(),
                    stdout=channel.fileno(),
                    stderr=log,
                    cwd=self._launch.folder,
                    env=self._launch.environment(),
                    start_new_session=True,
                )
        finally:
            os.close(log)

    async def _serve(self) -> None:
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours, limit=2 * runner.LONGEST_ANSWER)
        process = None
        try:
            try:
                process = await asyncio.to_thread(self._spawn, theirs)
            except OSError as error:
                self._answer(0, Called(error=self._target.scrub(str(error))))
            with suppress(ConnectionError, asyncio.IncompleteReadError):
                while True:
                    answer = json.loads(await reader.readuntil())
                    value, error_text = answer.get("value"), answer.get("error", "")
                    if answer["id"] == 0 and not error_text:
                        self._writer = writer
                    # The worker masks the parts of the value that it keeps, after it has read the job's state.
                    self._answer(answer["id"], Called(value=value, error=self._target.scrub(error_text)[:2000]))
        finally:
            self._writer = None
            writer.close()
            for number in list(self._waiting):
                self._answer(number, None)
            if process:
                # Not yet reaped, so the group is still its own.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await asyncio.to_thread(process.wait)

    def _answer(self, number: int, called: Called | None) -> None:
        if (waiting := self._waiting.pop(number, None)) and not waiting.done():
            waiting.set_result(called)
