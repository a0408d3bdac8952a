"""A process that someone else started, known by its pidfile."""

import asyncio
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import psutil

from drillyard.errors import Unavailable
from drillyard.spec.model import Model, added
from drillyard.spec.processes import Ready
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import launching, readiness
from drillyard.targets.injector.backends.process.launching import Launch

_CLOCK_SLACK = 2.0


class PidfileProcess(Model):
    pidfile: Path
    restart: Launch | None
    ready: str | None
    ready_within: float
    log: Path
    check: Ready | None = added(None)

    def find(self) -> Identity:
        """Blocks. Raises `Unavailable` unless the file names a process that could have been there to write it."""
        try:
            about = self.pidfile.stat()
            if not stat.S_ISREG(about.st_mode):
                raise ValueError
            with open(self.pidfile) as file:
                pid = int(file.readline(64))
        except OSError as error:
            raise Unavailable(f"pidfile {self.pidfile} cannot be read: {error.strerror}") from None
        except ValueError:
            raise Unavailable(f"pidfile {self.pidfile} does not hold a pid") from None
        if pid <= 1 or pid in (os.getpid(), os.getppid()):
            raise Unavailable(
                f"pidfile {self.pidfile} names pid {pid}, which is never signalled: it is init, the injector "
                "itself or not a process"
            )
        with suppress(psutil.Error, OverflowError):
            if found := Identity.of(pid):
                if psutil.Process(pid).create_time() > about.st_mtime + _CLOCK_SLACK:
                    raise Unavailable(
                        f"pidfile {self.pidfile} is stale: the process that now has pid {pid} started after the "
                        "file was written"
                    )
                return found
        raise Unavailable(f"pidfile {self.pidfile} names pid {pid}, which is not running")

    async def running(self) -> Identity | None:
        with suppress(Unavailable):
            return await asyncio.to_thread(self.find)
        return None

    async def start_again(self, record: launching.Record, restarting: Identity | None) -> None:
        """Runs `restart`, unless the process is back or an earlier `restart` is still at work."""
        assert self.restart is not None
        child = None
        at_work = restarting is not None and await asyncio.to_thread(restarting.alive)
        if not (at_work or await self.running()):
            # It may stay as the process itself, so it needs a folder that lasts.
            folder = self.restart.folder if os.path.isdir(self.restart.folder) else str(self.log.parent)
            launch = self.restart.model_copy(update={"folder": folder})
            child = await asyncio.to_thread(launching.start_logged, launch, self.log, record)
            launching.reap_later(child)
        deadline = time.monotonic() + self.ready_within
        # `restart` may return at once, or stay as the process itself.
        while not (await self.running() and await self._is_ready(self.restart)):
            code = child and child.popen.poll()
            if code or time.monotonic() > deadline:
                reason = f"its restart command {launching.ending(code)}" if code else self._lateness()
                raise Unavailable(reason + await asyncio.to_thread(launching.log_tail, self.restart, self.log))
            await asyncio.sleep(0.05)

    async def _is_ready(self, launch: Launch) -> bool:
        if self.check:
            return await readiness.passes(self.check, launch, self.log, None)
        return self.ready is None or await readiness.accepts(self.ready)

    def _lateness(self) -> str:
        ready = f", or it did not {readiness.expectation(self.ready, self.check)}" if self.ready or self.check else ""
        return f"after {self.ready_within:g}s, {self.pidfile} still names no running process{ready}"
