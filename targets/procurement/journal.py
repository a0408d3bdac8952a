"""Checkpoints: each is stored in PostgreSQL, then announced on the bus for whoever follows the order."""

import asyncio
import json
import logging
import time
import uuid
from dataclasses import asdict, dataclass
from typing import Any

from drillyard.targets.procurement.bus import Bus
from drillyard.targets.procurement.messages import Transient
from drillyard.targets.procurement.retries import backoff
from drillyard.targets.procurement.settings import Settings
from drillyard.targets.procurement.store import Store

QUEUE_LIMIT = 256

_INSERT = """insert into checkpoints select id, ref, step, agent, state, to_timestamp(started), to_timestamp(ended)
from jsonb_to_recordset($1) as c(id uuid, ref text, step text, agent text, state jsonb, started float8, ended float8)
on conflict do nothing"""


@dataclass(frozen=True)
class Checkpoint:
    id: str
    ref: str
    step: str
    agent: str
    state: dict[str, Any]
    started: float
    ended: float


class Journal:
    def __init__(self, settings: Settings, agent: str, store: Store, bus: Bus) -> None:
        self._settings, self._agent, self._store, self._bus = settings, agent, store, bus
        self._queue: asyncio.Queue[Checkpoint] = asyncio.Queue(QUEUE_LIMIT)
        self._queued = self._written = 0
        self._progress = asyncio.Condition()

    async def record(
        self, ref: str, step: str, started: float, state: dict[str, Any] | None = None, ended: float | None = None
    ) -> None:
        checkpoint = Checkpoint(str(uuid.uuid4()), ref, step, self._agent, state or {}, started, ended or time.time())
        if self._settings.policies.async_checkpoints:
            await self._queue.put(checkpoint)
            self._queued += 1
        else:
            await self._write([checkpoint])

    async def flush(self) -> None:
        """Returns once all that was recorded before the call is written."""
        mark = self._queued
        async with self._progress:
            await self._progress.wait_for(lambda: self._written >= mark)

    async def recall(self, ref: str) -> dict[str, dict[str, Any]]:
        """The state of each step that has a checkpoint."""
        rows = await self._store.fetch("select step, state from checkpoints where ref = $1 order by ended", ref)
        return {row["step"]: json.loads(row["state"]) for row in rows}

    async def write_behind(self) -> None:
        while True:
            batch = [await self._queue.get()]
            batch += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
            while not await self._try_to_write(batch):
                await asyncio.sleep(backoff(self._settings.timings.backoff, 2))
            async with self._progress:
                self._written += len(batch)
                self._progress.notify_all()

    async def _try_to_write(self, batch: list[Checkpoint]) -> bool:
        try:
            await self._write(batch)
        except Transient as failure:
            logging.warning("%d checkpoints are waiting: %s", len(batch), failure)
            return False
        return True

    async def _write(self, batch: list[Checkpoint]) -> None:
        rows = json.dumps([asdict(checkpoint) for checkpoint in batch])
        await self._store.fetch(_INSERT, rows)
        await self._bus.publish("progress", rows.encode())
