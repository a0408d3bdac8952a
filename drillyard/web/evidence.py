"""Reads evidence without holding up the pages: a run can have a million jobs."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from drillyard.errors import DrillyardError
from drillyard.evidence.chain import Entry
from drillyard.evidence.store import Store
from drillyard.judge.history.run import History
from drillyard.records.evidence import Record

_BATCH = 100
_HISTORIES_KEPT = 3


class Reader:
    """Hands each of a run's records to `add` once, in another thread."""

    def __init__(self, store: Store, run_id: str, add: Callable[[Record], object]) -> None:
        self._store, self._run_id, self._add = store, run_id, add
        self._seen = 0

    async def catch_up(self) -> None:
        batch = []
        async for entry in self._store.entries(self._run_id, self._seen):
            batch.append(entry)
            if len(batch) == _BATCH:
                await asyncio.to_thread(self._fold, batch)
                batch = []
        await asyncio.to_thread(self._fold, batch)

    def _fold(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._add(entry.record())
            self._seen = entry.seq


async def read_history(store: Store, run_id: str) -> History:
    await Reader(store, run_id, (history := History()).add).catch_up()
    return history


class Histories:
    """The last few are kept, because a reader goes from a run to its jobs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: OrderedDict[tuple[str, float | None], tuple[History, Reader]] = OrderedDict()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def open(self, run_id: str) -> AsyncIterator[History]:
        """Up to date, and the caller's alone. One that a cancellation left half changed is not kept."""
        opened = await self._store.opened(run_id)
        key = run_id, opened.at if opened else None  # A pruned run's id can be used again.
        async with self._turns.setdefault(run_id, asyncio.Lock()):
            history = History()
            history, reader = self._kept.pop(key, (history, Reader(self._store, run_id, history.add)))
            try:
                await reader.catch_up()
                yield history
            except DrillyardError:
                self._keep(key, history, reader)
                raise
            self._keep(key, history, reader)

    def _keep(self, key: tuple[str, float | None], history: History, reader: Reader) -> None:
        self._kept[key] = history, reader
        if len(self._kept) > _HISTORIES_KEPT:
            self._kept.popitem(last=False)
