"""What the injector remembers of a run across restarts: which attempts are over, and how long its faults lasted."""

import asyncio
import hashlib
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from drillyard.records.wire import LEASE_SECONDS, Fence, Lease
from drillyard.spec.model import Model
from drillyard.system import files
from drillyard.targets.injector.control.journal import journal_unwritable
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)

_KEEP_SECONDS = 30 * 86400.0
_CACHE_SECONDS = 3600.0


class Applied(Model):
    fence: Fence
    duration: float
    applied_at: float
    lifted_at: float | None = None
    state: Literal["lapsed", "reverted"] = "lapsed"
    detail: str = "the injector was restarted"

    def lease(self, leftovers: list[str]) -> Lease:
        return Lease(
            now=time.time(),
            state=self.state,
            applied_at=self.applied_at,
            lifted_at=self.lifted_at,
            leftovers=leftovers,
            detail=self.detail,
        )


class _Record(Model):
    fenced: tuple[int, int] | None = None
    released: bool = False
    spent: float = 0.0
    last: Applied | None = None


class Run:
    """An attempt is fenced on disk before it is applied, so ending it needs no disk space."""

    def __init__(self, path: Path, record: _Record) -> None:
        self.released, self.spent, self.last = record.released, record.spent, record.last
        self.used = time.monotonic()
        self._changes = self._saved = 0
        self._path, self._fenced = path, record.fenced
        self._saving = asyncio.Lock()

    @property
    def unsaved(self) -> bool:
        return self._saved < self._changes

    def is_fenced(self, fence: Fence) -> bool:
        return self.released or (self._fenced is not None and fence.order <= self._fenced)

    def fence_off(self, fence: Fence) -> bool:
        """Whether that is news."""
        news = not self.is_fenced(fence)
        if news:
            self._fenced = fence.order
        return news

    async def save_or_refuse(self) -> None:
        try:
            await self._save()
        except OSError as error:
            raise journal_unwritable(error, self._path.parent) from None

    async def _save(self) -> None:
        self._changes += 1
        async with self._saving:
            changes = self._changes
            record = _Record(fenced=self._fenced, released=self.released, spent=self.spent, last=self.last)
            await asyncio.to_thread(files.write, self._path, record.model_dump_json())
            self._saved = changes

    async def save_if_possible(self) -> None:
        try:
            await self._save()
        except OSError as error:
            log.error(
                "%s cannot be written, so a restart of the injector would lose this run's latest state: %s",
                self._path,
                error.strerror,
            )


class Runs:
    def __init__(self, folder: State) -> None:
        self._folder = folder.runs
        self._started = time.time()
        self._runs: dict[str, Run] = {}

    async def get(self, run_id: str) -> Run:
        if run_id not in self._runs:
            path = self._folder / f"{hashlib.sha256(run_id.encode()).hexdigest()[:32]}.json"
            record = await asyncio.to_thread(self._read, path)
            self._runs.setdefault(run_id, Run(path, record))
        run = self._runs[run_id]
        run.used = time.monotonic()
        return run

    def _read(self, path: Path) -> _Record:
        try:
            record = _Record.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return _Record()
        except ValidationError:
            log.error(
                (
                    "%s, the saved state of a run, cannot be read, so the injector refuses any further fault for "
                    "that run"
                ),
                path,
            )
            return _Record(released=True)
        if (last := record.last) and last.lifted_at is None:
            # Its injector died, and this one undid it on starting.
            spent = record.spent + min(last.duration + LEASE_SECONDS, max(0.0, self._started - last.applied_at))
            last = last.model_copy(update={"lifted_at": self._started})
            return record.model_copy(update={"spent": spent, "last": last})
        return record

    async def prune(self) -> None:
        stale = time.monotonic() - _CACHE_SECONDS
        self._runs = {run_id: run for run_id, run in self._runs.items() if run.used > stale or run.unsaved}
        await asyncio.to_thread(self._delete_old)

    def _delete_old(self) -> None:
        for path in self._folder.iterdir():
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - _KEEP_SECONDS:
                    path.unlink()
