"""A run in progress, and an exploration's grid. Each refresh reads only the evidence that is new."""

import asyncio
from collections import deque
from dataclasses import dataclass, replace

from drillyard.client import queries
from drillyard.evidence.store import Store
from drillyard.explore.grid import Grid, GridBuilder
from drillyard.judge.history import models
from drillyard.records.evidence import Opened, Record
from drillyard.records.result import Result, Summary
from drillyard.report.live.progress import Phase, Progress
from drillyard.report.live.recent import Bin, recent
from drillyard.spec.drill import Drill
from drillyard.spec.spending import Spent
from drillyard.web.evidence import Reader, read_history

_EVENTS_KEPT = 30


@dataclass(frozen=True)
class LiveDrill:
    """A copy, because the next refresh changes the progress in another thread."""

    drill: Drill
    activity: str
    phases: list[Phase]
    """The baseline, and then each stage."""
    window: Summary | None
    recent: list[Bin]
    jobs: int
    spent: Spent
    events: list[str]

    @property
    def hits(self) -> int:
        return sum(sum(phase.hits.values()) for phase in self.phases)


@dataclass(frozen=True)
class Watched:
    live: LiveDrill | None
    """None while no drill of the run has begun, and between two."""
    grid: Grid | None


class _Drill:
    def __init__(self, store: Store, run_id: str) -> None:
        self.run_id = run_id
        self.reader = Reader(store, run_id, self._add)
        self.progress: Progress | None = None
        self._events: deque[str] = deque(maxlen=_EVENTS_KEPT)

    def _add(self, record: Record) -> None:
        if isinstance(record, Opened):
            self.progress = Progress(record)
        if self.progress and (line := self.progress.add(record)):
            self._events.append(line)

    def live(self) -> LiveDrill | None:
        if not (progress := self.progress):
            return None
        progress.measure()
        history = progress.history
        earlier = progress.drill.exploring and progress.drill.exploring.spent
        return LiveDrill(
            progress.drill,
            progress.activity,
            [replace(phase, hits=dict(phase.hits)) for phase in (progress.baseline, *progress.stages)],
            progress.window,
            recent(history),
            history.job_count,
            models.spent(history) + (earlier or Spent()),
            list(self._events),
        )


class Watch:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._drill: _Drill | None = None
        self._builder = GridBuilder()
        self._taken = 0

    async def refresh(self) -> Watched:
        run = await self._store.result(self._run_id)
        under_way = await queries.drill_under_way(self._store, run)
        if under_way is None or not self._drill or self._drill.run_id != under_way:
            self._drill = _Drill(self._store, under_way) if under_way else None
        if self._drill:
            await self._drill.reader.catch_up()
        live = await asyncio.to_thread(self._drill.live) if self._drill else None
        return Watched(live, await self._grid(run) if run and run.kind == "exploration" else None)

    async def _grid(self, exploration: Result) -> Grid:
        ended = [run.run_id for run in (await self._store.listing(parent=self._run_id))[::-1] if run.ended]
        for member in (await self._store.results_of(ended[self._taken :]))[::-1]:
            await asyncio.to_thread(self._builder.take, member, await read_history(self._store, member.run_id))
            self._taken += 1
        progress = self._drill and self._drill.progress
        return await asyncio.to_thread(self._builder.grid, exploration, progress.history if progress else None)
