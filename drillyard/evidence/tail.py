"""Keeps a run's history up to date as new evidence is stored."""

import asyncio

from drillyard.evidence.store import Store
from drillyard.judge.history.run import History


class Tail:
    def __init__(self, store: Store, run_id: str) -> None:
        self.history = History()
        self._store = store
        self._run_id = run_id
        self._seen = 0
        self._reading = asyncio.Lock()

    async def refresh(self) -> History:
        """Safe to call again after an outage or a cancellation: no record is added twice."""
        async with self._reading:
            async for entry in self._store.entries(self._run_id, self._seen):
                self.history.add(entry.record())
                self._seen = entry.seq
        return self.history
